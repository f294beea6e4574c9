import { expect, test } from "vitest";
import { OWN_CAPABILITIES } from "../../src/protocol/capabilities.ts";
import { REAL_ACTORS } from "../../src/simulator/cluster.ts";
import { cluster } from "../actors/support.ts";
import { pretendCwdIsNew } from "./support.ts";

pretendCwdIsNew();

const NEW_WORK = { cwd: "/data" };

/** The real actor, stating other capabilities, and with the messages that it sends rewritten. */
function posing(kind, can, { when = (_) => true, rewrite = (message) => message } = {}) {
  const change = (frame) =>
    frame.type === "data"
      ? { ...frame, messages: frame.messages.map(rewrite) }
      : { ...frame, ...("can" in frame && { can: can?.join(" ") }) };
  return (config) => {
    const real = REAL_ACTORS[kind](config);
    if (!when(config)) return real;
    const step = (...args) =>
      real
        .step(...args)
        .map((one) => (one.type === "send" ? { ...one, frame: change(one.frame) } : one));
    return { ...real, step };
  };
}

const old = (kind, when) => ({ actors: { [kind]: posing(kind, undefined, { when }) } });
const newer = (kind, rewrite) => ({
  actors: { [kind]: posing(kind, [...OWN_CAPABILITIES, "later"], { rewrite }) },
});
const isFirst = ({ id, agentId }) => (id ?? agentId) === "id-agent-1";
const refused = (world) => world.request({ type: "overview" }).counters.messagesRefused;

test.each([
  ["agent", /agent-1 is too old to say what it can do \(upgrade allot there/],
  ["executor", /agent-1 is running an executor too old to say what it can do \(.*: drain/],
])("new work waits for an agent that can do it, where the %s is old", (kind, remedy) => {
  const world = cluster([4], old(kind, isFirst));
  expect(world.plan(NEW_WORK)).toMatchObject({ codes: ["too-old"], impossible: true });
  const job = world.sleep(60, { ...NEW_WORK, array: "0-1" });
  expect(world.wait(world.sleep(1)).state).toBe("succeeded");
  expect(world.why(job).text).toMatch(remedy);

  world.addAgent({ resources: { cpus: 1, mem: 1024 } });
  world.runFor(10_000);
  expect(world.why(job).text).toMatch(/1 agent is .*too old to/);
  expect(world.wait(job).state).toBe("succeeded");
  expect(world.runsOf(job).map(({ process }) => process.sharedEnv.ALLOT_AGENT)).toEqual([
    "agent-2",
    "agent-2",
  ]);
  expect(refused(world)).toBe(0);
});

test("an old master is not told of new work, which starts under its successor", () => {
  let isUpgraded = false;
  const world = cluster(
    [4],
    old("master", () => !isUpgraded),
  );
  const job = world.sleep(1, NEW_WORK);
  expect(world.wait(world.sleep(5)).state).toBe("succeeded");
  expect(world.job(job).state).toBe("pending");
  isUpgraded = true;
  world.crash("master-1");
  world.restart("master-1");
  expect(world.wait(job).state).toBe("succeeded");
});

function expectRefused(world, job, why) {
  expect(world.wait(job).state).toBe("failed");
  const { tasks } = world.request({ type: "listTasks", user: "user", job, limit: 1 });
  expect(tasks).toMatchObject([{ reason: "unsupported", message: expect.stringMatching(why) }]);
  expect(world.runs).toEqual([]);
  // An offer that a refused accept named is out until it expires.
  world.runFor(11_000);
  expect(world.request({ type: "status" }).used.cpus).toBe(0);
  expect(refused(world)).toBe(1);
}

test.each(["master", "agent", "executor"])(
  "a launch whose demand did not say what it needs never reaches an old %s, and fails",
  (kind) => {
    const batch = (config) => {
      const real = REAL_ACTORS.batch(config);
      const step = (state, ...rest) => {
        const demands = state.driver.demands;
        demands.set = (id, stated) =>
          Map.prototype.set.call(demands, id, {
            ...stated,
            demand: { ...stated.demand, needs: undefined },
          });
        return real.step(state, ...rest);
      };
      return { ...real, step };
    };
    const world = cluster([4], { actors: { ...old(kind).actors, batch } });
    expectRefused(world, world.sleep(1, NEW_WORK), `the ${kind} is too old to`);
  },
);

const withVolume = (order) => ({ ...order, program: { ...order.program, volume: "db" } });

test.each([
  ["batch", (one) => (one.launches ? { ...one, launches: one.launches.map(withVolume) } : one)],
  ["master", (one) => (one.type === "launch" ? withVolume(one) : one)],
  ["agent", (one) => (one.type === "launch" ? withVolume(one) : one)],
])("a launch with an unknown field, from a newer %s, fails", (kind, rewrite) => {
  const world = cluster([4], newer(kind, rewrite));
  expectRefused(world, world.sleep(1), /program.volume: this release has no such field/);
});

test("a report with an unknown field is used, and an unknown message is refused; both are counted", () => {
  const rewrite = (one) =>
    ({ updates: { ...one, watts: 1 }, acknowledge: { type: "forget" } })[one.type] ?? one;
  const world = cluster([4], newer("agent", rewrite));
  expect(world.wait(world.sleep(1)).state).toBe("succeeded");
  world.runFor(1000);
  // The task's two updates, and the order to forget it.
  expect(refused(world)).toBe(3);
});

test("a scheduler cannot use a capability that it has not stated", () => {
  const world = cluster([4], old("batch"));
  const job = world.sleep(1, NEW_WORK);
  expect(world.wait(world.sleep(5)).state).toBe("succeeded");
  expect([world.runsOf(job), refused(world)]).toEqual([[], 1]);
});
