/** Keyrings beside a real master, on a bus whose messages the test may drop. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { MAX_AUDITED } from "../../src/actors/master/audit.ts";
import { createMaster } from "../../src/actors/master/master.ts";
import { restoreRegistry, snapshotRegistry } from "../../src/actors/master/registry.ts";
import {
  CODE_LIFE_MS,
  changeTokens,
  MAX_PASSES_PER_TOKEN,
  readTokens,
  SESSION_LIFE_MS,
} from "../../src/actors/master/tokens.ts";
import { MASTER_DEFAULTS } from "../../src/actors/settings.ts";
import { hashOf } from "../../src/gateway/access/auth.ts";
import { openKeyring } from "../../src/gateway/access/keyring.ts";
import { address, LEADER } from "../../src/protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import { idOf, TOKEN_NEWS, USERS_AUDIT_KEY } from "../../src/protocol/tokens.ts";
import { fileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { fileLease } from "../../src/runtime/embedded/file-lease.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger as log } from "../../src/runtime/log.ts";
import { createRequester } from "../../src/runtime/requests.ts";
import { runActor } from "../../src/runtime/shell/shell.ts";
import { tempDir, until } from "../support/wait.ts";

const NEVER = 3_600_000;
const ANN = {
  type: "createToken",
  hash: hashOf("ann"),
  user: "ann",
  roles: [],
  admin: false,
  by: "",
};
const ANN_ID = idOf(ANN.hash);

async function stage() {
  const [bus, dir] = [memoryBus(), tempDir()];
  const lease = fileLease(join(dir, "lease"));
  const journal = fileJournal(join(dir, "registry"));
  const config = { ...MASTER_DEFAULTS, name: "m", instance: "1" };
  const master = runActor(createMaster(config), { bus, journal, lease, log });
  const requester = createRequester(bus, address("gateway", "test", "1"));
  onTestFinished(() => master.close());
  const ask = async (request) =>
    (await requester.request(LEADER, request, { timeoutMs: 60_000 })).result;
  await ask(ANN);
  let instances = 0;
  const open = ({ name = "m", token = "owner", ...timing } = {}) => {
    const line = { drops: (_to, _payload) => false, hasStore: true, asked: 0 };
    const lossy = {
      publish(to, from, payload) {
        line.asked += 1;
        bus.publish(to, from, payload);
      },
      subscribe: (to, hear) =>
        bus.subscribe(to, (from, payload) => line.drops(to, payload) || hear(from, payload)),
    };
    const keyring = openKeyring({
      bus: lossy,
      lease: {
        read: () => (line.hasStore ? lease.read() : Promise.reject(new Error("no quorum"))),
      },
      name,
      instance: String(instances++),
      owner: { token, user: "root" },
      log,
      timing: { pollMs: NEVER, trustMs: NEVER, askMs: 60_000, ...timing },
    });
    onTestFinished(() => keyring.close());
    const verdict = async (secret) => {
      try {
        return (await keyring.authenticate(secret)).user;
      } catch (error) {
        return error.code;
      }
    };
    const watch = async (secret) => {
      const caller = await until(() => keyring.authenticate(secret), "the token to be known");
      const ends = [];
      keyring.watch(caller, ({ code }) => ends.push(code));
      return ends;
    };
    return { keyring, line, verdict, watch };
  };
  return { bus, dir, ask, open };
}

describe("a keyring", () => {
  test("asks nothing for a token that it knows, and little for many that it does not", async () => {
    const { keyring, line, verdict } = (await stage()).open();
    expect(await verdict("ann")).toBe("ann");
    const before = line.asked;
    for (let at = 0; at < 1000; at++) expect(keyring.authenticate("ann").user).toBe("ann");
    expect(line.asked).toBe(before);
    const guesses = [
      "",
      "an",
      "Ann",
      ANN.hash,
      ANN_ID,
      ...Array.from({ length: 995 }, (_, at) => `${at}`),
    ];
    expect(new Set(await Promise.all(guesses.map(verdict)))).toEqual(new Set(["unauthorized"]));
    expect(line.asked - before).toBeLessThan(20);
  });

  test("has dropped a revoked token by the time that its revoker is answered", async () => {
    const { ask, open } = await stage();
    const { verdict, watch } = open();
    const ends = await watch("ann");
    await ask({ type: "revokeToken", id: ANN_ID });
    expect(ends).toEqual(["unauthorized"]);
    expect(await verdict("ann")).toBe("unauthorized");
  });

  test("that misses the news takes a new token at once, and drops an old one by its poll", async () => {
    const { ask, open } = await stage();
    const { line, verdict, watch } = open({ pollMs: 20 });
    const ends = await watch("ann");
    line.drops = (to) => to === TOKEN_NEWS;
    await ask({ ...ANN, hash: hashOf("bob"), user: "bob" });
    expect(await verdict("bob")).toBe("bob");
    await ask({ type: "revokeToken", id: ANN_ID });
    expect(await until(() => ends[0], "the end")).toBe("unauthorized");
  });

  test("is not talked back into a revoked token by a late answer", async () => {
    const { bus, ask, open } = await stage();
    const { line, verdict, watch } = open();
    await watch("ann");
    const late = [];
    line.drops = (to, payload) => to !== TOKEN_NEWS && late.push({ to, payload }) > 0;
    await ask({ ...ANN, hash: hashOf("bob"), user: "bob" });
    const hasAnn = ({ payload }) =>
      decodeFrame(payload).frame.answer.result.credentials?.length > 2;
    const { to, payload } = await until(() => late.find(hasAnn), "an answer to hold back");
    await ask({ type: "revokeToken", id: ANN_ID });
    const asked = line.asked;
    line.drops = (_, other) => other !== payload;
    bus.publish(to, address("master", "m", "1"), payload);
    await until(() => line.asked > asked, "another question");
    const answer = verdict("ann");
    line.drops = () => false;
    expect(await answer).toBe("unauthorized");
  });

  test.for([
    ["hears nobody", { drops: () => true }],
    ["hears a leader that may be deposed, as the store has no quorum", { hasStore: false }],
  ])("that %s soon lets in only its own master's owner", async ([, fault]) => {
    const { line, verdict, watch } = (await stage()).open({ pollMs: 20, trustMs: 400, askMs: 300 });
    const [ends, owners] = [await watch("ann"), await watch("owner")];
    Object.assign(line, fault);
    expect(await until(() => ends[0], "the end")).toBe("unavailable");
    await until(async () => (await verdict("ann")) === "unavailable", "a refusal");
    expect([await verdict("owner"), owners]).toEqual(["root", []]);
    Object.assign(line, { drops: () => false, hasStore: true });
    await until(async () => (await verdict("ann")) === "ann", "trust to return");
  });

  test("takes news from masters only", async () => {
    const { bus, ask, open } = await stage();
    const { verdict, watch } = open();
    const ends = await watch("ann");
    const result = { epoch: 99, revision: 99, ended: [ANN.hash] };
    const news = encodeFrame({ type: "reply", id: "", answer: { result } });
    bus.publish(TOKEN_NEWS, address("agent", "a", "1"), news);
    await ask({ type: "status" });
    expect([ends, await verdict("ann")]).toEqual([[], "ann"]);
  });

  test("takes every master's owner, until that token is replaced or revoked", async () => {
    const { ask, dir, open } = await stage();
    const [one, two] = [open(), open({ name: "n", token: "secret-1" })];
    const ends = await one.watch("secret-1");
    await two.watch("owner");
    const restarted = open({ name: "n", token: "secret-2" });
    await one.watch("secret-2");
    expect([ends, await one.verdict("secret-1")]).toEqual([["unauthorized"], "unauthorized"]);
    await ask({ type: "revokeToken", id: idOf(hashOf("secret-2")) });
    expect(await restarted.verdict("secret-2")).toBe("unauthorized");
    const again = open({ name: "n", token: "secret-2" });
    await again.watch("ann");
    expect(await again.verdict("secret-2")).toBe("unauthorized");
    const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((f) =>
      f.isFile(),
    );
    const stored = files
      .map((file) => readFileSync(join(file.parentPath, file.name), "latin1"))
      .join();
    expect([stored.includes(hashOf("secret-1")), stored.includes("secret-")]).toEqual([
      true,
      false,
    ]);
  });
});

describe("the registry", () => {
  function leader() {
    const turn = { wallMs: 0, effects: [] };
    const lead = {
      epoch: 1,
      registry: restoreRegistry(null, []),
      frameworks: new Map(),
      expiries: { past: new Set() },
    };
    const change = (request) => changeTokens(turn, lead, request);
    const read = (request) => readTokens(turn, lead, request);
    const signIn = (name, afterMs = 0) => {
      change({ type: "createSignInCode", hash: hashOf(`code ${name}`), parent: ANN_ID });
      turn.wallMs += afterMs;
      return change({ type: "openSession", code: hashOf(`code ${name}`), hash: hashOf(name) });
    };
    const sessions = () => read({ type: "syncTokens" }).credentials.filter(({ lifeMs }) => lifeMs);
    change(ANN);
    return { turn, lead, change, read, signIn, sessions };
  }

  test("ends codes and sessions at their time, and the oldest of too many", () => {
    const { turn, signIn, sessions } = leader();
    expect(signIn("late", CODE_LIFE_MS).refusal.code).toBe("not-found");
    for (let at = 0; at <= MAX_PASSES_PER_TOKEN; at++) signIn(`${at}`, CODE_LIFE_MS - 1);
    expect(sessions()).toHaveLength(MAX_PASSES_PER_TOKEN);
    expect(sessions()[0]).toMatchObject({ hash: hashOf("1"), user: "ann", token: ANN_ID });
    turn.wallMs += SESSION_LIFE_MS - 1;
    expect(sessions()).toMatchObject([{ lifeMs: 1 }]);
  });

  test("lets users' actions push admins' out of only half of the audit log", () => {
    const { change, read } = leader();
    const unsaid = { token: null, target: null, details: null, message: null, from: "" };
    const record = (key, user) =>
      change({
        type: "recordAudit",
        key,
        record: { ...unsaid, user, action: "", outcome: "done" },
      });
    for (let at = 0; at < MAX_AUDITED.actions / 2; at++) record(`a${at}`, "admin");
    for (let at = 0; at < MAX_AUDITED.actions / 2 + 10; at++) record(USERS_AUDIT_KEY + at, "ann");
    for (const ofUser of ["admin", "ann"])
      expect(read({ type: "listAudit", ofUser, limit: Infinity })).toHaveLength(
        MAX_AUDITED.actions / 2,
      );
  });

  test("ends a session with the token that expires", () => {
    const { turn, change, signIn, sessions } = leader();
    change({ type: "revokeToken", id: ANN_ID });
    change({ ...ANN, expiresInMs: 5000 });
    signIn("brief");
    expect(sessions()).toMatchObject([{ lifeMs: 5000 }]);
    turn.wallMs += 5000;
    expect(sessions()).toEqual([]);
  });

  test("makes room among agent tokens by dropping those that have expired", () => {
    const { turn, change } = leader();
    const add = (at, more = {}) => change({ ...ANN, user: null, hash: hashOf(`${at}`), ...more });
    add("brief", { expiresInMs: 1 });
    for (let at = 1; at < 5000; at++) add(at);
    expect(add("more").refusal.message).toContain("5000 agent tokens");
    turn.wallMs += 1;
    expect(add("more").result).toMatchObject({ kind: "agent" });
  });

  test.each([{ readOnly: true }, { expiresInMs: 1000 }])(
    "tells a gateway of the first release nothing that a token with %o would match",
    (more) => {
      const { change, read } = leader();
      const hash = hashOf("reader");
      change({ ...ANN, hash, ...more });
      const { credentials } = read({ type: "syncTokens" });
      expect(credentials.find(({ token }) => token === idOf(hash)).hash).not.toBe(hash);
    },
  );

  test("bounds the audit log, and no number of refusals pushes an action out of it", () => {
    const { turn, lead, change, read } = leader();
    const unsaid = { user: null, token: null, target: null, details: null, message: null };
    const line = { ...unsaid, at: 0, from: "127.0.0.1", action: "submit" };
    const record = (key, outcome) =>
      change({ type: "recordAudit", key, record: { ...line, outcome } });
    for (let at = 0; at <= MAX_AUDITED.actions; at++) record(`a${at}`, "unknown");
    record("a1", "done");
    record("a1", "unknown");
    for (let at = 0; at < 2 * MAX_AUDITED.refusals; at++) record(`r${at}`, "refused");
    const all = read({ type: "listAudit", limit: Infinity });
    expect(all).toHaveLength(MAX_AUDITED.actions + MAX_AUDITED.refusals);
    expect(all.at(-1)).toMatchObject({ id: 2, outcome: "done" });
    const records = turn.effects.flatMap(({ record }) => record ?? []);
    for (const stored of [
      [null, records],
      [snapshotRegistry(lead.registry), []],
    ]) {
      lead.registry = restoreRegistry(...stored);
      expect(JSON.stringify(read({ type: "listAudit", limit: Infinity }))).toBe(
        JSON.stringify(all),
      );
    }
  });
});
