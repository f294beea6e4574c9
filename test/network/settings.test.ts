import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MASTER_DEFAULTS } from "../../src/actors/settings.ts";
import { readSettings } from "../../src/cli/settings/read.ts";
import { READERS } from "../../src/cli/settings/values.ts";
import { DEFAULT_LIMITS } from "../../src/gateway/access/limits.ts";
import { parseNatsUrls } from "../../src/services/local/nats-server.ts";
import { SETTINGS } from "../../src/services/settings/table.ts";
import { formatInvitation, parseInvitation } from "../../src/services/trust/invitation.ts";
import { exposureOf } from "../../src/services/wiring/exposure.ts";
import { ROOT } from "../support/cluster.ts";
import { tempDir } from "../support/wait.ts";
import { initIn } from "./support.ts";

function withFile(text: string | Buffer) {
  const ALLOT_DIR = tempDir();
  writeFileSync(join(ALLOT_DIR, "allot.yaml"), text);
  return { ALLOT_DIR };
}

test("the example of docs/settings.md is a valid file", async () => {
  const page = readFileSync(join(ROOT, "docs/settings.md"), "utf8");
  const env = withFile(/```yaml\n(.*?)```/s.exec(page)[1]);
  expect(await readSettings("master", {}, env)).toEqual({ port: 7070, agentLostAfterMs: 300_000 });
  expect(await readSettings("agent", {}, env)).toEqual({
    attributes: { rack: "a", disk: "ssd" },
    resources: { licence: 2 },
    lanes: [{ resources: { cpus: 1000 }, maxDurationMs: 30_000 }],
  });
});

test("the defaults that the table shows are those in force", () => {
  const limits = Object.entries(DEFAULT_LIMITS).map(([key, value]) => [
    `max${key[0].toUpperCase()}${key.slice(1)}`,
    value,
  ]);
  const inForce = { ...MASTER_DEFAULTS, ...Object.fromEntries(limits) };
  const rows = SETTINGS.filter(({ field }) => field in inForce);
  expect(rows.length).toBeGreaterThan(10);
  for (const row of rows)
    expect(READERS[row.key](row.default), row.key).toEqual(inForce[row.field]);
});

test("a flag wins over a variable, and that over the file", async () => {
  const file = withFile("port: 1\nmesos-port: 1\nOfferTimeout: 1s\nallowPlaintext: yes");
  const variables = { ALLOT_PORT: "2", ALLOT_MESOS_PORT: "2", ALLOT_ALLOW_PLAINTEXT: "false" };
  expect(await readSettings("master", { port: "3" }, { ...file, ...variables })).toMatchObject({
    port: 3,
    mesosPort: 2,
    offerTimeoutMs: 1000,
    allowPlaintext: false,
  });
});

test("a path in the file starts from the file, and a variable may hold a list", async () => {
  const { ALLOT_DIR } = withFile("joinFile: join");
  const env = { ALLOT_CONFIG: join(ALLOT_DIR, "allot.yaml"), ALLOT_ATTRIBUTES: "a=1 b=2" };
  expect(await readSettings("agent", {}, env)).toEqual({
    joinFile: join(ALLOT_DIR, "join"),
    attributes: { a: "1", b: "2" },
  });
});

test.for([
  ["port: 1\nlisen: a", 'allot.yaml:2: unknown key "lisen"; did you mean listen?'],
  ["\n\nmem: 8", "allot.yaml:3: mem: "],
  ["port:", "allot.yaml:1: port: must not be empty"],
  ["port: [1]", "allot.yaml:1: port: must be a single value"],
  ["port: 1\nPort: 2", "allot.yaml:2: port is given twice"],
  ["anyUser: maybe", "anyUser: must be true or false"],
  ["attributes:\n\track: a", "allot.yaml:2: not valid YAML; indent with spaces"],
  ["port:\u00a01\nhost: a", "no-break spaces"],
  ["port=1", "allot.yaml:1: must hold lines like"],
])("a file of %j is refused, whichever service reads it", async ([text, message]) => {
  await expect(readSettings("framework", {}, withFile(text))).rejects.toThrow(message);
});

test("a bad variable, and a missing file, are named", async () => {
  const env = withFile("# nothing yet\n");
  await expect(readSettings("up", {}, { ...env, ALLOT_AGENTS: "x" })).rejects.toThrow(
    "ALLOT_AGENTS: ",
  );
  await expect(readSettings("up", { config: "none.yaml" }, env)).rejects.toThrow("no such file");
});

test("listening beyond loopback takes TLS or a flag, and doing so for anyone another", async () => {
  const plain = tempDir();
  const { dir: secured } = await initIn(tempDir(), ["head"]);
  for (const listen of ["0.0.0.0", "::", "127.0.0.1.example"]) {
    expect(() => exposureOf(plain, { listen })).toThrow("--allow-plaintext");
  }
  const wide = { listen: "0.0.0.0", host: "head" };
  expect(exposureOf(plain, { ...wide, allowPlaintext: true })).toEqual({
    host: "0.0.0.0",
    advertise: "head",
  });
  const anyone = { ...wide, mesosPort: 0, mesosNoAuth: true };
  expect(() => exposureOf(secured, anyone)).toThrow("--allow-anonymous");
  expect(exposureOf(secured, { ...anyone, allowAnonymous: true }).tls).toBeDefined();
  for (const host of ["other", "10.0.0.1"]) {
    expect(() => exposureOf(secured, { ...wide, host })).toThrow(`is not for ${host}`);
  }
});

test("a join file may be wrapped, but not cut, and is never quoted", () => {
  const invitation = { gateways: ["https://head:7070"], ca: "pem", secret: "hidden" };
  const text = formatInvitation(invitation);
  expect(parseInvitation(`${text.replace(/.{20}/g, "$&\r\n")}\n`, "join")).toEqual(invitation);
  for (const bad of ["", "hidden", text.slice(0, -1), text + text, text.replace("e", "f")]) {
    expect(() => parseInvitation(bad, "join")).toThrow(/^--join-file: join (?!.*hidden)/);
  }
  expect(() => parseInvitation(text.replace("-1.", "-2."), "join")).toThrow("newer");
});

test("a password in a URL is unescaped, and a bare % in it is refused", () => {
  expect(parseNatsUrls("nats://ann:a%25z@host", undefined).password).toBe("a%z");
  for (const url of ["nats://ann:a%zz@host", "nats://a%:b@host"]) {
    expect(() => parseNatsUrls(url, undefined)).toThrow("as %25");
  }
});
