// Usage: node first-result.mjs DIST embedded|nats SLOTS
// Starts a cluster, runs one task, prints how that ended, and idles until its input closes.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";

const [dist, bus, slots] = process.argv.slice(2);

const up =
  bus === "nats" &&
  promisify(execFile)(process.execPath, [`${dist}/allot.js`, "up", "--cpus", slots]);
const [{ connect, startCluster }] = await Promise.all([import(`${dist}/index.mjs`), up]);
const cluster = await (up ? connect() : startCluster({ cpus: Number(slots) }));
const job = await cluster.submit({ command: ["/bin/true"] });
console.log((await job.wait()).state);

await once(process.stdin.resume(), "end");
await cluster.close();
