import { describe, expect, test } from "vitest";
import {
  createTraffic,
  infer,
  observe,
} from "../../src/frameworks/batch/applications/inference.ts";
import { address } from "../../src/protocol/address.ts";
import { appsCluster, service } from "./support.ts";

/** A connection's two ends after `seconds`, given exchanges a second and the bytes of an answer. */
function ends(caller, callee, seconds, rate, bytes) {
  const exchanges = Math.ceil(seconds * rate);
  const asked = [100 * exchanges, exchanges];
  const answered = [bytes * exchanges, Math.ceil(bytes / 1448) * exchanges];
  const end = (local, remote, [bytesSent, segmentsSent], [bytesReceived, segmentsReceived]) => ({
    ...{ local, remote, isInbound: local === callee },
    ...{ bytesSent, segmentsSent, bytesReceived, segmentsReceived },
  });
  return [end(caller, callee, asked, answered), end(callee, caller, answered, asked)];
}

/** `callsAt(seconds)` lists [from, to, port, exchanges a second, bytes, age] for each sample. */
function inferred(callsAt, spell = (end) => end) {
  const traffic = createTraffic();
  const hosts = { a: 1, b: 2, c: 3, user: 4 };
  for (let seconds = 0; seconds <= 20; seconds += 2) {
    const samples = ["a", "b", "c"].map((name) => ({ task: name, component: name, host: name }));
    const connections = { a: [], b: [], c: [], user: [] };
    for (const [from, to, port, rate, bytes, age = seconds] of callsAt(seconds)) {
      const [caller, callee] = [`192.0.2.${hosts[from]}:${port}`, `192.0.2.${hosts[to]}:80`];
      const [made, accepted] = ends(caller, callee, age, rate, bytes);
      connections[from].push(made);
      connections[to].push({ ...accepted, local: spell(callee), remote: spell(caller) });
    }
    const round = samples.map((sample) => ({ ...sample, connections: connections[sample.task] }));
    observe(traffic, round, new Map(), seconds * 1000);
  }
  const { type, calls, evidence } = infer(traffic);
  return { type, calls: calls.map(({ from, to }) => `${from}>${to}`), evidence };
}

test("many small exchanges are transactional, whoever starts them", () => {
  const calls = () => [
    ["user", "a", 1, 50, 2000],
    ["a", "b", 2, 200, 300],
  ];
  const mapped = (end) => end.replace(/(.*):/, "[::ffff:$1]:");
  for (const found of [inferred(calls), inferred(calls, mapped)]) {
    expect(found).toMatchObject({ type: "transactional", calls: ["(outside)>a", "a>b"] });
  }
});

test("bulk transfer outweighs a chatty control connection", () => {
  const found = inferred(() => [
    ["a", "b", 1, 10, 4e6],
    ["a", "c", 2, 20, 50],
  ]);
  expect(found).toMatchObject({ type: "big-data", calls: ["a>b", "a>c"] });
  expect(found.evidence).toMatch(/^bulk transfer: 763 MiB in 600 exchanges/);
});

test("short connections count when there are several at once", () => {
  const found = inferred((seconds) => [1, 2, 3].map((i) => ["a", "b", seconds * 9 + i, 1, 500, 1]));
  expect(found).toMatchObject({ type: "transactional", calls: ["a>b"] });
});

test("health checks, an idle pool and its logins are noise", () => {
  const found = inferred((seconds) => [
    ["a", "b", 1, 1, 200],
    ["a", "c", 1000 + seconds, 1, 200, 1],
    ...(seconds < 4 ? [] : [2, 3, 4, 5].map((port) => ["b", "c", port, 10, 200, 1])),
  ]);
  expect(found).toMatchObject({ type: null, calls: [] });
  expect(found.evidence).toMatch(/left out: 6$/);
});

describe("type: auto", () => {
  /** Answers as each agent's monitor would, for a `web` that chats with `db`. */
  function monitor(c) {
    for (const name of c.machines.keys()) {
      const step = (_, inputs, { nowMs }) =>
        inputs.flatMap(({ type, from, frame }) => {
          if (type === "start")
            return { type: "listen", groups: [address("monitor", `id-${name}`)] };
          const pair = ends("192.0.2.1:1", "192.0.2.2:80", nowMs / 1000, 100, 200);
          const isWeb = (task) => c.runsOf("web").some(({ process }) => process.task === task);
          const result = frame.request.tasks.map((task) => ({
            task,
            connections: [pair[isWeb(task) ? 0 : 1]],
          }));
          return {
            type: "send",
            to: from,
            frame: { type: "reply", id: frame.id, answer: { result } },
          };
        });
      const create = (instance) => ({
        address: address("monitor", `id-${name}`, instance),
        ...{ state: {}, step, wakeAtMs: () => Infinity, snapshot: () => null },
      });
      c.start({ name: `${name}/monitor`, create });
    }
  }

  test("starts spread, moves nothing, and places the next of that name by its verdict", () => {
    const c = appsCluster([4, 4], { snapshotChance: 0.5 });
    monitor(c);
    const file = { name: "site", type: "auto", components: { web: service(), db: service() } };
    const job = c.up(c.submit(file), 2);
    expect(c.job(job)).toMatchObject({ type: "big-data", inferred: { type: null } });
    c.runFor(20_000);
    expect(c.job(job)).toMatchObject({
      type: "transactional",
      inferred: { type: "transactional", calls: [{ from: "web", to: "db" }] },
    });
    expect([c.spread(job), c.runs.length]).toEqual([[1, 1], 2]);
    c.change("cancelJob", job);
    c.wait(job);
    c.restart("batch-1");
    const agentsFor = (some) => new Set(c.plan(some).placements.map(({ agent }) => agent)).size;
    expect([agentsFor(file), agentsFor({ ...file, name: "other" })]).toEqual([1, 2]);
    const next = c.up(c.submit(file), 2);
    expect(c.spread(next)).toEqual([2]);
    expect(c.job(next).inferred.evidence).toMatch(/^remembered from job 1: small exchanges/);
  });
});
