import { describe, expect, test } from "vitest";
import { createMaster } from "../../src/actors/master/master.ts";
import { MASTER_DEFAULTS } from "../../src/actors/settings.ts";
import { address } from "../../src/protocol/address.ts";
import { cluster } from "./support.ts";

const agents = (count) => Array(count).fill(1);
const leadOf = (c) => c.process(c.leader()).actor.state.lead;
const states = (c) => new Set(c.agents().map(({ state }) => state));

/** What agents send to masters from now on. */
function watch(c) {
  const sent = [];
  c.observe(({ type, name, to, frame }) => {
    if (type === "sent" && c.machines.has(name) && to.startsWith("master."))
      sent.push({ name, frame, atMs: c.nowMs });
  });
  return sent;
}

describe("a herd of agents", () => {
  const settings = { maxRegistering: 2 };

  test("is welcomed a few at a time, and nothing is sent twice", () => {
    const c = cluster(agents(30), { settings });
    const sent = watch(c);
    c.restart("master-1");
    const { state } = c.process("master-1").actor;
    let most = 0;
    c.runUntil(() => {
      const callers = [...(state.lead?.listener.welcomed.keys() ?? [])];
      most = Math.max(most, callers.filter((from) => from.startsWith("agent.")).length);
      return state.lead?.allocator.isRecovered;
    }, 1000);
    expect(most).toBeGreaterThan(0);
    expect(most).toBeLessThanOrEqual(4);
    expect(sent.filter(({ frame }) => frame.type === "hello")).toHaveLength(30);
    expect(states(c)).toEqual(new Set(["active"]));
  });

  test("is not held up for long by callers that never answer, nor taken for silent meanwhile", () => {
    const c = cluster(agents(30), { settings: { ...settings, agentSilenceMs: 6000 } });
    const dead = new Set();
    c.observe(({ type, name, to, frame }) => {
      if (
        type === "sent" &&
        frame.type === "hello" &&
        to.startsWith("master.") &&
        name.startsWith("agent-") &&
        dead.size < 20
      ) {
        dead.add(name);
        c.partition([name], ["master-1"], "inbound");
      }
    });
    c.restart("master-1");
    c.runFor(8000);
    const { agents: known, admission } = leadOf(c);
    const alive = [...known.values()].filter(({ stored }) => !dead.has(stored.info.name));
    expect(admission.waiting.size).toBeGreaterThan(0);
    expect(alive.map(({ state }) => state)).toEqual(Array(10).fill("expected"));
    c.runFor(2000);
    expect(alive.map(({ state }) => state)).toEqual(Array(10).fill("active"));
  });
});

describe("in a large cluster", () => {
  // Twelve agents rest as long as 48,000 would: 24 s.
  function large(options = {}) {
    const c = cluster(agents(12), { settings: { agentsPerRest: 1 }, ...options });
    c.runFor(30_000);
    return c;
  }

  test("agents beat seldom, and are not taken for silent even if beats are lost", () => {
    const c = large();
    const sent = watch(c);
    c.runFor(4 * 27_000);
    expect(sent.length).toBeLessThanOrEqual(4 * 12);
    const mend = c.partition(["agent-1"], ["master-1"]);
    const before = sent.length;
    c.runUntil(
      () => sent.slice(before).filter(({ name }) => name === "agent-1").length === 2,
      31_000,
    );
    c.runFor(100);
    mend();
    const agent = leadOf(c).agentsByName.get("agent-1");
    expect(c.tryUntil(() => agent.state !== "active", 60_000)).toBe(false);
  });

  test("a dead agent is found after its rest, or sooner once it is sent work", () => {
    const c = large();
    const { agentsByName } = leadOf(c);
    const [idle, busy] = ["agent-1", "agent-2"].map((name) => agentsByName.get(name));
    c.runUntil(() => c.nowMs - busy.channel.heardAtMs < 5, 30_000);
    c.partition(["agent-1", "agent-2"]);
    c.sleep(1, { require: { name: "agent-2" } });
    c.runFor(10_500);
    expect(busy.state).toBe("unreachable");
    c.runFor(24_000);
    expect(idle.state).toBe("unreachable");
  });

  test("only the latest load is reported, with the next beat", () => {
    const c = large();
    const sent = watch(c);
    const load = (cpus) => ({ cpus, mem: 0, networkBytesPerSecond: 0 });
    for (const cpus of [0.2, 0.9]) {
      c.process("agent-1").deliver({ type: "load", load: load(cpus) });
      c.runFor(1);
    }
    c.runFor(28_000);
    const messages = sent.flatMap(({ frame }) => frame.messages);
    expect(messages).toEqual([{ type: "load", load: load(0.9) }]);
    expect(c.agents()[0].measured).toEqual(load(0.9));
  });

  test("agents spread their calls to a new leader, which schedules on the first to come", () => {
    const c = large({ masters: 2 });
    const job = c.sleep(60, { count: 3 });
    c.runFor(1000);
    const sent = watch(c);
    c.crash(c.leader());
    const crashedAtMs = c.nowMs;
    expect(c.wait(c.sleep(0.1), 8000).state).toBe("succeeded");
    c.runFor(crashedAtMs + 6000 - c.nowMs);
    expect(states(c)).toEqual(new Set(["active"]));
    const callsMs = sent.filter(({ frame }) => frame.type === "hello").map(({ atMs }) => atMs);
    expect(callsMs).toHaveLength(12);
    expect(callsMs.at(-1) - callsMs[0]).toBeGreaterThan(2700);
    expect(c.wait(job).state).toBe("succeeded");
    expect(c.runs).toHaveLength(4);
  });

  test("news that a task runs waits for a frame to travel with, and its outcome does not", () => {
    const c = large();
    const timesMs = { running: [], succeeded: [] };
    c.observe(({ type, frame }) => {
      const messages = type === "sent" ? (frame.messages ?? []) : [];
      for (const { state } of messages.flatMap(({ updates = [] }) => updates))
        timesMs[state].push(c.nowMs);
    });
    const atMasterMs = { running: [], succeeded: [] };
    // Any frame takes the news along, so only some of these wait for long.
    for (let task = 0; task < 10; task++) {
      expect(c.wait(c.sleep(1 + task / 30)).state).toBe("succeeded");
      for (const [state, times] of Object.entries(timesMs))
        atMasterMs[state].push(times.at(-1) - times.at(-2));
    }
    expect(Math.max(...atMasterMs.running)).toBeGreaterThan(20);
    expect(Math.max(...atMasterMs.running)).toBeLessThan(70);
    expect(Math.max(...atMasterMs.succeeded)).toBeLessThan(20);
  });

  test("a rest leaves half the time to an agent's loss", () => {
    const c = large({ settings: { agentsPerRest: 1, agentLostAfterMs: 30_000 } });
    c.partition(["agent-1"]);
    c.runFor(15_100);
    expect(c.agents()[0].state).toBe("unreachable");
  });
});

test("pages of agents follow those that come and go", () => {
  const c = cluster(agents(3));
  const names = (after, limit) =>
    c.request({ type: "listAgents", after, limit }).map(({ name }) => name);
  expect([names(undefined, 2), names("agent-2", 2)]).toEqual([["agent-1", "agent-2"], ["agent-3"]]);
  c.addAgent({ name: "agent-15" });
  c.runUntilReady();
  expect(names("agent-1", 2)).toEqual(["agent-15", "agent-2"]);
  c.request({ type: "removeAgent", name: "agent-2" });
  expect(names("agent-1", 2)).toEqual(["agent-15", "agent-3"]);
});

test("one user's frameworks cannot leave others no room", () => {
  const master = createMaster({ ...MASTER_DEFAULTS, name: "m", instance: "1" });
  const step = (...inputs) => master.step(master.state, inputs, { nowMs: 0, wallMs: 0 });
  step(
    { type: "lease", lease: { revision: 0, holder: null }, won: false },
    { type: "lease", lease: { revision: 1, holder: master.address }, won: true },
    { type: "opened", term: 1, snapshot: null, records: [] },
  );
  const register = (id) => {
    const say = (frame) =>
      step({ type: "frame", from: address("framework", id, "1"), frame }).flatMap(
        ({ frame }) => frame ?? [],
      );
    const [{ epoch, session }] = say({ type: "hello", nonce: "1", epoch: 0 });
    const messages = [{ type: "register", name: "f" }];
    return say({ type: "data", epoch, session, seq: 0, ack: 0, messages })[0].messages.at(-1);
  };
  for (let made = 0; made < 1000; made++) expect(register(`ann/${made}`).type).toBe("active");
  expect(register("ann/more").message).toMatch(/^ann has 1000 frameworks already/);
  expect(register("an/first").type).toBe("active");
});
