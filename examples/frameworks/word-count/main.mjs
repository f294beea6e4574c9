// MapReduce on custom executors. Each file is read on an agent that has it, and the job holds only
// what its running steps need: it spreads over an idle cluster, and shrinks on a busy one.
// Usage: node main.mjs PATH@AGENT[,AGENT]...
import { connect } from "allot";

const PARTITIONS = 2;
const OF_STEP = { cpus: 0.5 };
const OF_EXECUTOR = { cpus: 0.1 };
/** An offer must have room for both, as its agent may have no executor yet. */
const OF_BOTH = { cpus: 0.6 };

const executors = new Map(); // agent -> executor id
const steps = new Map(); // demand id -> step
const running = new Map(); // task id -> step
let launches = 0;

function ask(driver, { id, agents }) {
  const require = agents && { name: agents };
  driver.demand({ id, resources: OF_BOTH, count: 1, require, lanes: false });
}

function run(driver, id, data, agents) {
  return new Promise((resolve, reject) => {
    steps.set(id, { id, data, agents, resolve, reject });
    ask(driver, steps.get(id));
  });
}

const callbacks = {
  offers(offers, driver) {
    for (const { id, agent, demandId } of offers) {
      const tasks = [];
      if (!executors.has(agent)) {
        executors.set(agent, `executor-${++launches}`);
        tasks.push({ id: executors.get(agent), resources: OF_EXECUTOR, executor: "counter" });
      }
      const step = steps.get(demandId);
      const taskId = `step-${++launches}`;
      running.set(taskId, { ...step, agent });
      tasks.push({ id: taskId, resources: OF_STEP, on: executors.get(agent), data: step.data });
      driver.accept(id, tasks);
    }
  },
  taskUpdate({ taskId, state, message, agent, data }, driver) {
    if (state === "running" || state === "suspended") return;
    for (const [name, id] of executors) if (id === taskId) executors.delete(name);
    const step = running.get(taskId);
    if (!running.delete(taskId)) return;
    console.error(`${step.id} ${state} on ${agent}`);
    if (state === "succeeded") step.resolve(data);
    else if (state === "lost") ask(driver, step);
    else step.reject(new Error(`${step.id}: ${message}`));
  },
  wanted(taskId, driver) {
    const [agent] = [...executors].find(([, id]) => id === taskId) ?? [];
    if (!agent || [...running.values()].some((step) => step.agent === agent)) return;
    executors.delete(agent);
    driver.kill(taskId);
  },
};

const cluster = await connect();
try {
  const counter = new URL("./executor.mjs", import.meta.url);
  const driver = await cluster.framework({ name: "word-count", executors: { counter } }, callbacks);
  const mapped = await Promise.all(
    process.argv.slice(2).map((shard, at) => {
      const [, path, agents] = /^(.+?)(?:@([^@/]+))?$/.exec(shard);
      return run(driver, `map-${at}`, { path, partitions: PARTITIONS }, agents?.split(","));
    }),
  );
  const reduced = await Promise.all(
    Array.from({ length: PARTITIONS }, (_, at) =>
      run(driver, `reduce-${at}`, { parts: mapped.map((parts) => parts[at]) }),
    ),
  );
  const totals = reduced.flatMap((counts) => [...counts]);
  totals.sort(([a, ofA], [b, ofB]) => ofB - ofA || a.localeCompare(b));
  for (const [word, count] of totals) console.log(`${count} ${word}`);
} finally {
  await cluster.close();
}
