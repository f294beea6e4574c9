/** All that one agent's credentials open, on a cluster where another agent has a user's work. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { resultName } from "../../src/files/names.ts";
import { StoreClient } from "../../src/host/files/store-client.ts";
import { bytesOf } from "../../src/images/store.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { senderOf, subjectFilter, subjectFor } from "../../src/protocol/address.ts";
import { CHECKPOINT_PREFIX, checkpointPrefix } from "../../src/protocol/checkpoints.ts";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import { requestSchema } from "../../src/protocol/requests.ts";
import { joinBus } from "../../src/services/process/bus.ts";
import { agentCredentials } from "../../src/services/trust/credentials.ts";
import { TestCluster } from "../support/cluster.ts";
import { freePorts } from "../support/nats-server.ts";
import { until } from "../support/wait.ts";

/** In the user's secret, files, output, checkpoint and image. */
const MARK = "only-for-its-own-agent";
const WORK = `
  echo "$WORD" | tee result "$ALLOT_CHECKPOINT_DIR/new"; cd "$ALLOT_CHECKPOINT_DIR"
  [ -e saved ] && exec sleep 600
  trap 'mv new saved; exit 75' USR1; echo ready; while :; do sleep 0.05; done`;

const [head, machine] = [new TestCluster(), new TestCluster()];
const seen = new Set<string>();
const heard: { subject: string; data: Uint8Array }[] = [];
const errors: string[] = [];
let [owner, thief, credentials, job, victim] = [];

const namesStored = async () => (await owner.blobs.list("")).map(({ name }) => name).sort();
const tokensOf = (subject: string, from: number) => subject.split(".").slice(from, from + 3);

/** Those of the subjects that the server did not refuse. It answers in order. */
async function allowed(subjects: string[], use: (subject: string) => void) {
  errors.length = 0;
  for (const subject of [...subjects, "refused.to.all"]) use(subject);
  await until(() => errors.at(-1)?.includes("refused.to.all"), "the last refusal");
  const refused = new Set(errors.map((error) => /"(.+?)"/.exec(error)?.[1]));
  return subjects.filter((subject) => !refused.has(subject));
}

/** Every address that was used on the bus, the groups of each, and each kind in the thief's name. */
function addresses(): string[] {
  const used = [...seen].flatMap((subject) => [tokensOf(subject, 1), tokensOf(subject, 4)]);
  const kinds = [
    ...used.map(([kind]) => kind),
    "worker",
    "tunnel",
    "images",
    "input",
    "monitor",
    "all",
  ];
  const named = kinds.flatMap((kind) => [credentials.agentId, victim].map((id) => [kind, id]));
  // One process of each name will do, but masters and gateways have several ears each.
  const one = new Map(used.map((parts) => [`${parts[0]}.${parts[1]}`, parts]));
  const ears = used.filter(([kind]) => kind === "gateway" || kind === "master");
  const groups = [...used, ...named].flatMap(([kind, name]) => [
    `${kind}._._`,
    `${kind}.${name}._`,
  ]);
  return [...new Set([...[...one.values(), ...ears].map((parts) => parts.join(".")), ...groups])];
}

function listen(subjects: string[]): Promise<string[]> {
  const callback = (error, message) => void (error || heard.push(message));
  return allowed(subjects, (subject) => thief.connection.subscribe(subject, { callback }));
}

async function giveWork(): Promise<void> {
  mkdirSync(join(head.cwd, "root"));
  writeFileSync(join(head.cwd, "root/file"), MARK);
  await head.ok(["image", "add", "private", "root"]);
  await head.ok(["secret", "set", "word"], { input: MARK });
  const flags = ["--require", "name=agent-1", "--secret", "WORD=word", "--send", "root"];
  await head.ok(["run", ...flags, "--collect", "root", "--", "cat", "root/file"]);
  const saving = ["--collect", "result", "--on-preempt", "checkpoint"];
  job = await head.ok(["submit", ...flags, ...saving, "--", "sh", "-c", WORK]);
  await until(async () => (await head.ok(["logs", job])).includes("ready"), "the task");
  await head.ok(["agent", "drain", "agent-1"]);
  await until(async () => /checkpoints.*output/s.test(`${await namesStored()}`), "its data");
  await head.ok(["agent", "resume", "agent-1"]);
  const task = async () => (await head.json(["task", "list", job]))[0];
  await until(
    async () => (await task()).state === "running" && (await task()).attempts === 2,
    "it to go on",
  );
}

beforeAll(async () => {
  const [port, natsPort] = (await freePorts(2)).map(String);
  const lab = join(head.root, "lab");
  await head.ok(["init", lab, "--host", "127.0.0.1", "--port", port, "--nats-port", natsPort]);
  head.useFolder(join(lab, "127.0.0.1"));
  await head.ok(["up", "--agents", "1", "--cpus", "1"]);
  owner = await joinBus(head.dir, "test");
  owner.connection.subscribe("allot.>", { callback: (_, { subject }) => seen.add(subject) });
  victim = (await head.json(["agent", "list"]))[0].id;

  writeFileSync(join(machine.cwd, "join"), await head.ok(["token", "create", "--agent"]));
  machine.start(["agent", "start", "--name", "far", "--cpus", "1", "--join-file", "join"]);
  await head.ok(["submit", "--require", "name=far", "--cwd", "sandbox", "--", "sleep", "600"]);
  await until(async () => (await head.json(["job", "show", "last"])).state === "running", "far");
  credentials = agentCredentials(machine.dir, join(machine.dir, "agents/far"), {
    joinFile: "join",
  });
  thief = await joinBus(machine.dir, "test", { credentials });
  void (async () => {
    for await (const status of thief.connection.status())
      if (status.type === "error") errors.push(status.error.message);
  })();
  // It listens wherever it can, from before the work starts.
  await listen([...addresses(), "worker._.*"].map(subjectFilter));
  await giveWork();
});

afterAll(async () => {
  await thief?.close();
  await owner?.close();
  await head.close();
  await machine.close();
});

test("it hears only what is in its own name, or for every agent", async () => {
  const wide = [">", "*.>", "allot.>", "allot.*.*.*.*.*.*", `allot.*.*.*.*.${victim}.*`];
  const stored = ["allot-journal.>", "$KV.>", "$O.>", "$JS.>", "$SYS.>", "_INBOX.>"];
  const open = await listen([...wide, ...stored, ...addresses().map(subjectFilter)]);
  const shared = open.filter((subject) => tokensOf(subject, 1)[1] !== credentials.agentId);
  expect(shared.sort()).toEqual(["all._._", "images._._", "worker._._"].map(subjectFilter));
  expect(heard.length).toBeGreaterThan(0);
  expect(heard.filter(({ data }) => Buffer.from(data).includes(MARK))).toEqual([]);
});

test("it has no way of its own into a journal, the lease or the blobs", async () => {
  const streams = ["registry", "batch", "apps"].map((name) => `allot_journal_${name}`);
  const calls = ["INFO", "MSG.GET", "PURGE", "DELETE", "UPDATE", "SNAPSHOT"]
    .map((call) => `STREAM.${call}`)
    .concat("DIRECT.GET", "CONSUMER.CREATE");
  const subjects = [...streams, "KV_allot_lease", "KV_allot_masters", "OBJ_allot_blobs"]
    .flatMap((stream) => calls.map((call) => `$JS.API.${call}.${stream}`))
    .concat(
      "allot-journal.batch",
      "$KV.allot_lease.leader",
      "$O.allot_blobs.M.x",
      "$SYS.REQ.USER.INFO",
    );
  expect(await allowed(subjects, (subject) => thief.connection.publish(subject))).toEqual([]);
  await expect(thief.blobs.list("")).rejects.toThrow(/authorization/i);
});

test("a master lets it read and replace nothing that is stored, though it knows every name", async () => {
  const names = await namesStored();
  const kinds = names.map((name) => /^files\/.+?\/(\w+)/.exec(name)?.[1] ?? name.split("/")[0]);
  expect([...new Set(kinds)].sort()).toEqual([
    "checkpoints",
    "images",
    "output",
    "results",
    "sent",
  ]);
  const { user } = await head.json(["job", "show", job]);
  const toCome = [
    `${CHECKPOINT_PREFIX}${checkpointPrefix("batch", "signal", user)}${job}.2`,
    resultName({ user, job, component: "main", index: 0 }),
  ];
  const [store, own] = [
    new StoreClient(thief.bus, credentials.agentId),
    new StoreClient(owner.bus, victim),
  ];
  const refusal = /no agent may|may not write|no task on this agent|does not run on this agent/;
  for (const name of [...names, ...toCome]) {
    await expect(buffer(store.read(name)), name).rejects.toThrow(refusal);
    await expect(store.put(name, bytesOf(Buffer.from("x"))), name).rejects.toThrow(refusal);
  }
  expect(await namesStored()).toEqual(expect.not.arrayContaining(toCome.slice(0, 1)));
  // The same requests are good from the agent that has the task.
  const needed = names.filter((name) => /^checkpoints|\/sent\/.*-0$/.test(name));
  expect(needed).toHaveLength(2);
  for (const name of needed) expect(`${await buffer(own.read(name))}`).toContain(MARK);
  for (const name of toCome) await own.put(name, bytesOf(Buffer.from("x")));
});

/** A value that fits the schema, and that names the other agent's work wherever it can. */
function example(schema, known, key = "") {
  if (key in known && schema.safeParse(known[key]).success) return known[key];
  const { def } = schema._zod;
  if (def.type === "object") {
    const fields = Object.entries(def.shape).map(([name, field]) => [
      name,
      example(field, known, name),
    ]);
    return Object.fromEntries(fields);
  }
  const tries = [
    undefined,
    def.values?.[0],
    Object.values(def.entries ?? {})[0],
    1,
    "x",
    true,
    [],
    {},
  ];
  if (def.options) tries.push(example(def.options[0], known));
  if (def.element) tries.push([example(def.element, known)]);
  tries.push(new Uint8Array(), "0".repeat(64), `sha256:${"0".repeat(64)}`, "SIGTERM");
  return tries.find((value) => schema.safeParse(value).success);
}

test("no request of any type, on any subject that it may use, gets it anything", async () => {
  const all = addresses();
  const senders = all.filter((from) => from.endsWith("._") && !from.endsWith("._._"));
  const pairs = all.flatMap((to) => senders.map((from) => subjectFor(to, from)));
  const open = await allowed(pairs, (subject) => thief.connection.publish(subject));
  const names = open.map((subject) => tokensOf(subject, 4)[1]);
  expect([...new Set(names)]).toEqual([credentials.agentId]);

  const { user } = await head.json(["job", "show", job]);
  const task = `${job}.2`;
  const spec = parseJob({ command: ["true"] });
  const known = {
    spec,
    user,
    ofUser: user,
    job,
    framework: "batch",
    task,
    tasks: [task],
    agentId: victim,
  };
  const requests = requestSchema.options.map((schema) =>
    requestSchema.parse(example(schema, known)),
  );
  heard.length = 0;
  for (const subject of open) {
    for (const [at, request] of requests.entries())
      thief.connection.publish(subject, encodeFrame({ type: "request", id: `try ${at}`, request }));
    await thief.connection.flush();
  }
  // These go through the master and the scheduler, which take their frames in order.
  expect((await head.json(["task", "list", job]))[0]).toMatchObject({
    state: "running",
    attempts: 2,
  });
  expect(await head.ok(["logs", job])).toContain(MARK);
  await thief.connection.flush();

  const replies = heard.flatMap(({ subject, data }) => {
    const { frame } = decodeFrame(data);
    const isOwn = senderOf(subject).includes(credentials.agentId);
    if (frame?.type !== "reply" || !frame.id.startsWith("try ") || isOwn) return [];
    return { from: senderOf(subject), answer: frame.answer };
  });
  expect(replies.length).toBeGreaterThan(requests.length);
  const fields = replies.flatMap(({ answer }) =>
    "result" in answer ? `${Object.keys(answer.result ?? { none: 1 })}` : [],
  );
  // Where the gateways and the store are, and no more.
  expect(["authority", "urls,ca"]).toEqual(expect.arrayContaining([...new Set(fields)]));
  expect(heard.filter(({ data }) => Buffer.from(data).includes(MARK))).toEqual([]);
});
