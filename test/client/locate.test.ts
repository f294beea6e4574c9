import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { locate, requireCluster } from "../../src/client/locate.ts";
import { tempDir } from "../support/wait.ts";

const CONFIG = ".config/allot/config.yaml";
const YAML = "url: http://config:1\ntoken: 0123\n";

function home(files) {
  const HOME = tempDir();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(HOME, path)), { recursive: true });
    writeFileSync(join(HOME, path), content);
  }
  return HOME;
}

const state = (dir, url) => ({
  [`${dir}/cluster.json`]: JSON.stringify({ version: 1, urls: [url] }),
  [`${dir}/token`]: "local\n",
});

test("each source wins over those after it", async () => {
  const HOME = home({
    ...state("own", "http://own:1"),
    ...state(".local/state/allot", "http://default:1"),
    [CONFIG]: YAML,
  });
  const ALLOT_DIR = join(HOME, "own");
  const env = { HOME, ALLOT_DIR, ALLOT_URL: "http://a:1/, https://b/x", ALLOT_TOKEN: "env" };
  expect(await locate({ env, url: "http://flag:1" })).toEqual({
    urls: ["http://flag:1"],
    token: "env",
  });
  expect(await locate({ env })).toEqual({ urls: ["http://a:1", "https://b/x"], token: "env" });
  expect((await locate({ env: { ...env, ALLOT_URL: "" } })).token).toBe("env");
  expect(await locate({ env: { HOME, ALLOT_DIR } })).toEqual({
    urls: ["http://own:1"],
    token: "local",
    dir: ALLOT_DIR,
  });
  expect(await locate({ env: { HOME } })).toEqual({ urls: ["http://config:1"], token: "0123" });
  const { urls } = await locate({ env: { HOME, XDG_CONFIG_HOME: join(HOME, "none") } });
  expect(urls).toEqual(["http://default:1"]);
});

test("an ALLOT_DIR with no state is no cluster, whatever else is configured", async () => {
  const HOME = home({ [CONFIG]: YAML });
  const env = { HOME, ALLOT_DIR: join(HOME, "empty") };
  expect(await locate({ env })).toBeUndefined();
  await expect(requireCluster({ env })).rejects.toMatchObject({ code: "unreachable" });
});

test("the folder of a machine that joined is an error, so that nothing runs there instead", async () => {
  const ALLOT_DIR = home({ "agents/far/pass.json": "{}" });
  await expect(locate({ env: { ALLOT_DIR } })).rejects.toThrow("set ALLOT_URL");
});

test("a stored token is never sent to another URL", async () => {
  const HOME = home({ ...state(".local/state/allot", "http://default:1"), [CONFIG]: YAML });
  await expect(locate({ env: { HOME }, url: "http://other:1" })).rejects.toMatchObject({
    code: "unauthorized",
  });
});

test.for(["", "host:1", "ftp://host", "http://ann:secret@host", "http://host?a"])(
  "the URL %j is refused",
  async (url) => {
    const error = await locate({ url, env: { ALLOT_TOKEN: "t" } }).catch((error) => error);
    expect(error.code).toBe("invalid");
    expect(error.message).not.toContain("secret");
  },
);

test.for([
  ["CRLF and a byte-order mark", `\ufeff${YAML.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${YAML}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${YAML}`, "utf16le").swap16()],
  ["capitals and a list", "URL: [http://config:1]\nToken: '0123'"],
])("config.yaml is read with %s", async ([, content]) => {
  const endpoint = await locate({ env: { HOME: home({ [CONFIG]: content }) } });
  expect(endpoint).toEqual({ urls: ["http://config:1"], token: "0123" });
});

test.for([
  [CONFIG, "url: http://a\ntoken: [secret", "config.yaml:2: not valid YAML"],
  [CONFIG, "url: http://a\ntoken: *secret", "not valid YAML"],
  [CONFIG, "uri: http://a", 'config.yaml:1: unknown key "uri"; did you mean url?'],
  [CONFIG, "- a", "must hold lines like"],
  [".local/state/allot/cluster.json", "{", "is damaged"],
  [".local/state/allot/cluster.json", '{"version":2}', "newer allot"],
  [".local/state/allot/cluster.json", '{"version":1,"urls":[]}', "token is missing"],
])("%s holding %j is an error, not an absent cluster", async ([path, content, words]) => {
  const error = await locate({ env: { HOME: home({ [path]: content }) } }).catch((error) => error);
  expect(error).toMatchObject({ name: "AllotError", message: expect.stringContaining(words) });
  expect(error.message).not.toContain("secret");
});

test("in a job, its own token comes before those at home, and goes to no other cluster", async () => {
  const HOME = home({ ...state("own", "http://own:1"), [CONFIG]: YAML });
  const job = { HOME, ALLOT_JOB_URL: "http://a:1,http://b:1", ALLOT_JOB_TOKEN: "job" };
  const inJob = (more) => locate({ env: { ...job, ...more } });
  expect(await inJob({})).toMatchObject({
    urls: ["http://a:1", "http://b:1"],
    token: "job",
    isOwn: true,
  });
  expect(await inJob({ ALLOT_URL: "http://b:1/" })).toMatchObject({
    urls: ["http://b:1"],
    token: "job",
  });
  expect((await inJob({ ALLOT_TOKEN: "given" })).token).toBe("given");
  expect((await inJob({ ALLOT_DIR: join(HOME, "own") })).token).toBe("local");
  await expect(inJob({ ALLOT_URL: "http://b:1,http://c:1" })).rejects.toThrow(/set ALLOT_TOKEN/);
});
