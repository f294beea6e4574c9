/** What each NATS user is refused, by real servers that run the configuration from `allot init`. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { jetstreamManager } from "@nats-io/jetstream";
import { nkeys } from "@nats-io/transport-node";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { bytesOf } from "../../src/images/store.ts";
import {
  address,
  EVERYONE,
  GATEWAYS,
  LEADER,
  MASTERS,
  subjectFilter,
  subjectFor,
  workerAddress,
} from "../../src/protocol/address.ts";
import { natsJournal } from "../../src/runtime/nats/journal.ts";
import { natsLease } from "../../src/runtime/nats/lease.ts";
import { joinBus } from "../../src/services/process/bus.ts";
import { joiningFor } from "../../src/services/trust/admission.ts";
import { agentKeys } from "../../src/services/trust/agent-keys.ts";
import { agentCredentials, credentialsOf } from "../../src/services/trust/credentials.ts";
import {
  readIssuedCredentials,
  writeIssuedCredentials,
} from "../../src/services/trust/issued-credentials.ts";
import { nkeyOf } from "../../src/services/trust/nkeys.ts";
import { natsServerBinary, startNatsIn } from "../support/nats-server.ts";
import { tempDir, until } from "../support/wait.ts";
import { initIn } from "./support.ts";

const MASTER = address("master", "m", "1");
const GATEWAY = address("gateway", "m", "1");
const BATCH = address("framework", "batch", "1");
const APPS = address("framework", "apps", "1");
const ANNS = address("framework", "ann/mine", "1");
const ONE = { replicas: 1 };

const journal = (name) => [
  `allot-journal.${name}`,
  ...["STREAM.INFO", "STREAM.MSG.GET", "DIRECT.GET", "STREAM.PURGE", "STREAM.DELETE"]
    .concat("STREAM.UPDATE", "STREAM.SNAPSHOT", "CONSUMER.CREATE")
    .map((call) => `$JS.API.${call}.allot_journal_${name}`),
];
const LEASE = ["$KV.allot_lease.leader", "$JS.API.STREAM.MSG.GET.KV_allot_lease"];

test("keys are spelled as NATS's own library spells them", () => {
  const key = nkeyOf("user", Buffer.alloc(32, 7));
  const signature = Buffer.from(key.sign("nonce"), "base64url");
  expect(nkeys.fromPublic(key.publicKey).verify(Buffer.from("nonce"), signature)).toBe(true);
});

describe.each([
  ["the server on PATH", false],
  ["a server that can replicate", true],
])("on %s", (_, replicated) => {
  const root = tempDir();
  const open = [];
  let dir: string;
  let kill: () => Promise<void>;
  let owner: Awaited<ReturnType<typeof connect>>;
  const heard: string[] = [];

  async function connect(credentials) {
    const joined = await joinBus(dir, "test", { credentials });
    open.push(joined);
    const { connection } = joined;
    const errors: string[] = [];
    void (async () => {
      for await (const status of connection.status()) {
        if (status.type === "error") errors.push(status.error.message);
      }
    })();
    /** Those of the subjects that the server let it use. It answers in order. */
    async function allowed(verb: "publish" | "subscribe", subjects: string[]) {
      errors.length = 0;
      for (const subject of [...subjects, "refused.to.all"]) connection[verb](subject);
      await until(() => errors.at(-1)?.includes("refused.to.all"), "the last refusal");
      return subjects.filter((subject) => !errors.some((error) => error.includes(`"${subject}"`)));
    }
    return { ...joined, allowed };
  }

  const as = (kind) => connect(credentialsOf(dir, { kind }));

  async function admit(name: string, lifetimeMs?: number) {
    const agentDir = join(root, name);
    const admission = await joiningFor(dir, lifetimeMs).admit(agentKeys(agentDir).request);
    writeIssuedCredentials(agentDir, {
      ...admission,
      ca: readFileSync(join(dir, "ca.pem"), "utf8"),
      untilMs: 0,
    });
    return agentCredentials(dir, agentDir, { joinFile: "join" });
  }

  beforeAll(async () => {
    const made = await initIn(join(root, "lab"));
    dir = made.dir;
    // Which `init` writes depends on the server that it finds.
    const config = readFileSync(join(dir, "nats.conf"), "utf8");
    writeFileSync(join(dir, "nats.conf"), config.replace(", sync_interval: always", ""));
    kill = await startNatsIn(dir, made.natsPort, natsServerBinary({ replicated }));
    owner = await as("owner");
    owner.connection.subscribe("allot.>", { callback: (_, { subject }) => heard.push(subject) });
    await owner.connection.flush();
  });

  afterAll(async () => {
    for (const joined of open) await joined.close();
    await kill?.();
  });

  test("an agent speaks only as itself", async () => {
    const credentials = await admit("a");
    const agent = await connect(credentials);
    const self = address("agent", credentials.agentId, "1");
    const others = [MASTER, GATEWAY, BATCH, APPS, ANNS, address("agent", "other", "1")];
    const targets = [LEADER, MASTERS, EVERYONE, GATEWAYS, BATCH, address("agent", "other")];
    const own = subjectFor(LEADER, self);
    const subjects = [
      ...others.flatMap((from) => targets.map((to) => subjectFor(to, from))),
      ...targets.slice(2).map((to) => subjectFor(to, self)),
      subjectFor(address("executor", "other"), self),
      subjectFor(ANNS, workerAddress("other", "ann/mine", "e")),
      own,
    ];
    expect(await agent.allowed("publish", subjects)).toEqual([own]);
    await until(() => heard.includes(own), "what it may say");
    expect(heard).toEqual([own]);
  });

  test("an agent hears only what is for it", async () => {
    const credentials = await admit("a");
    const agent = await connect(credentials);
    const own = [address("agent", credentials.agentId, "1"), EVERYONE].map(subjectFilter);
    const others = [LEADER, MASTERS, MASTER, GATEWAYS, GATEWAY, BATCH, APPS, ANNS]
      .concat(["agent", "executor", "logs", "input"].map((kind) => address(kind, "other")))
      .concat(workerAddress("other", "ann/mine", "e"))
      .map(subjectFilter);
    const wide = [">", "allot.>", "allot.agent.*.*.*.*.*", "allot-journal.>", "$KV.>", "$JS.>"];
    const inboxes = ["_INBOX.>", "_INBOX.master.>", "_INBOX.batch.>", "$SYS.>"];
    expect(await agent.allowed("subscribe", [...others, ...wide, ...inboxes, ...own])).toEqual(own);
  });

  test("an agent can neither read nor write a journal or the lease", async () => {
    const agent = await connect(await admit("a"));
    const general = ["$JS.API.INFO", "$JS.API.STREAM.LIST", "$JS.API.STREAM.CREATE.mine"];
    const subjects = [...["registry", "batch", "apps"].flatMap(journal), ...LEASE, ...general];
    expect(await agent.allowed("publish", subjects)).toEqual([]);
  });

  test("an agent stores blobs, but cannot have the server answer into a journal", async () => {
    await natsJournal(owner.connection, "spare", ONE).open(1);
    const credentials = await admit("a");
    const agent = await connect(credentials);
    await agent.blobs.put("x", bytesOf(Buffer.from("kept")));
    expect(String(await buffer(await owner.blobs.get("x")))).toBe("kept");

    const store = await connect({ ...credentials, login: () => credentials.login("blobs") });
    const call = "$JS.API.STREAM.INFO.OBJ_allot_blobs";
    const forged = subjectFor(LEADER, GATEWAY);
    for (const reply of ["allot-journal.spare", forged])
      store.connection.publish(call, "", { reply });
    await store.connection.request(call);
    const { streams } = await jetstreamManager(owner.connection);
    expect((await streams.info("allot_journal_spare")).state.messages).toBe(1);
    expect(heard).not.toContain(forged);
  });

  test("batch has the names and journals of jobs and applications, and no other", async () => {
    const { allowed, connection } = await as("batch");
    for (const name of ["batch", "apps"])
      expect(await natsJournal(connection, name, ONE).open(1)).toMatchObject({ entries: [] });
    const own = [BATCH, APPS].map((from) => subjectFor(LEADER, from));
    const forged = [MASTER, GATEWAY, ANNS].map((from) => subjectFor(LEADER, from));
    const stored = [...journal("registry"), ...LEASE];
    expect(await allowed("publish", [...forged, ...stored, ...own])).toEqual(own);
    const filters = [LEADER, GATEWAY, ANNS, address("agent", "a"), BATCH, APPS].map(subjectFilter);
    expect(await allowed("subscribe", ["_INBOX.master.>", ...filters])).toEqual(filters.slice(-2));
  });

  test("a master relays users' frameworks, but is no built-in one and no agent", async () => {
    const { allowed, connection } = await as("master");
    expect(await natsLease(connection, ONE).claim(0, "m")).toBe(1);
    expect(await natsJournal(connection, "registry", ONE).open(1)).toMatchObject({ entries: [] });
    const senders = [BATCH, APPS, address("agent", "a", "1"), ANNS];
    const subjects = senders.map((from) => subjectFor(LEADER, from));
    expect(await allowed("publish", [...journal("batch"), ...subjects])).toEqual(
      subjects.slice(-1),
    );
    const filters = senders.map(subjectFilter);
    expect(await allowed("subscribe", ["_INBOX.batch.>", ...filters])).toEqual(filters.slice(-1));
  });

  test("a pass is refused without its key, past its end, and in another cluster", async () => {
    await admit("a");
    const stolen = await admit("thief");
    writeIssuedCredentials(join(root, "thief"), readIssuedCredentials(join(root, "a")));
    await expect(connect(stolen)).rejects.toThrow(/authorization/i);
    await expect(connect(await admit("late", -5000))).rejects.toThrow(/authorization/i);

    const own = credentialsOf(dir, { kind: "master" });
    const foreign = credentialsOf((await initIn(join(root, "other"))).dir, { kind: "master" });
    await expect(connect({ ...own, login: foreign.login })).rejects.toThrow(/authorization/i);
    await expect(connect({ ...own, login: () => ({}) })).rejects.toThrow(/authorization/i);
    await expect(connect({ ...own, ca: foreign.ca })).rejects.toThrow(/certificate/i);
  });
});
