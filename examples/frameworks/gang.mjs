// A rigid gang: every rank starts at once, and if one is lost, all start again.
// Usage: node gang.mjs SIZE COMMAND [ARG]...
// Each rank finds RANK, SIZE and LEADER (a host:port that is free for rank 0) in its environment.
import { connect } from "allot";

const size = Number(process.argv[2]);
const command = process.argv.slice(3);
const resources = { cpus: 1 };
const live = new Set();
const outcomes = new Set();
let round = 0;

function ask(driver) {
  driver.demand({ id: "gang", resources, count: size, gang: true, ports: 1, lanes: false });
}

const cluster = await connect();
const driver = await cluster.framework(
  { name: "gang" },
  {
    registered: (_, driver) => ask(driver),
    offers(offers, driver) {
      round += 1;
      outcomes.clear();
      const leader = `${offers[0].host}:${offers[0].ports[0]}`;
      const accepts = offers.map((offer) => ({
        offerId: offer.id,
        tasks: Array.from({ length: offer.resources.cpus / resources.cpus }, () => {
          const rank = live.size;
          const id = `round-${round}-rank-${rank}`;
          live.add(id);
          const env = { RANK: `${rank}`, SIZE: `${size}`, LEADER: leader };
          return { id, resources, command, env, ports: rank === 0 ? [offer.ports[0]] : [] };
        }),
      }));
      driver.acceptAll(accepts);
    },
    taskUpdate({ taskId, state }, driver) {
      if (state === "running" || state === "suspended") return;
      live.delete(taskId);
      outcomes.add(state);
      if (state !== "succeeded") for (const id of live) driver.kill(id);
      if (live.size > 0) return;
      if (outcomes.has("lost")) return ask(driver);
      const hasFailed = outcomes.has("failed");
      console.log(`the gang of ${size} ${hasFailed ? "failed" : "succeeded"}`);
      process.exitCode = hasFailed ? 1 : 0;
      return driver.stop();
    },
  },
);
await driver.closed;
await cluster.close();
