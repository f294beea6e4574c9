// Runs ten tasks, as resources are offered. Usage: node minimal.mjs
import { connect } from "allot";

const TASKS = 10;
const resources = { cpus: 1 };
let launched = 0;
let ended = 0;

const cluster = await connect();
const driver = await cluster.framework(
  { name: "minimal" },
  {
    offers(offers, driver) {
      for (const offer of offers) {
        const task = { id: `task-${++launched}`, resources, command: ["sleep", "0.1"] };
        driver.accept(offer.id, [task]);
      }
    },
    taskUpdate({ taskId, state, agent, requeued }, driver) {
      if (state === "running" || state === "suspended" || requeued) return;
      console.log(`${taskId} ${state} on ${agent}`);
      if (++ended === TASKS) driver.stop();
    },
  },
);
driver.demand({ id: "naps", resources, count: TASKS });
await driver.closed;
await cluster.close();
