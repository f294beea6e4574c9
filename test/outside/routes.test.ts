/** Traefik takes the routes as allot gives them, in each shape that they can have. */
import { expect, onTestFinished, test } from "vitest";
import { save } from "../cli/support.ts";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { startTraefik } from "./traefik.ts";

const SERVER = `require("node:http")
  .createServer((asked, out) => out.end(asked.headers.host + " " + process.env.ALLOT_TASK_INDEX))
  .listen(process.env.ALLOT_PORT_HTTP)`;

test("Traefik follows a service as it comes, scales to nothing, is renamed and ends", async () => {
  const cluster = await clusterForTest({ bus: "embedded", flags: ["--host", "127.0.0.1"] });
  const traefik = await startTraefik(cluster);
  onTestFinished(traefik.stop);
  const fileWith = (host: string) => {
    const web = { command: ["node", "-e", SERVER], service: true, count: 2, cpus: 0.1 };
    const more = { ports: ["http"], ready: { http: "http" }, update: { withdrawFor: 0 } };
    const job = { type: "big-data", ...web, ...more, route: { host, port: "http" } };
    return save(cluster, "web.json", JSON.stringify(job));
  };
  const answers = (host: string, status: number) =>
    until(async () => (await traefik.ask(host)).status === status, `${status} from ${host}`);

  const job = await cluster.ok(["submit", fileWith("Shop.Example.test")]);
  const seen = new Set<string>();
  await until(async () => {
    const { status, body } = await traefik.ask("shop.example.test");
    return status === 200 && seen.add(body).size === 2;
  }, "both replicas");
  expect([...seen].sort()).toEqual(["shop.example.test 0", "shop.example.test 1"]);
  expect((await traefik.ask("other.example.test")).status).toBe(404);

  await cluster.ok(["job", "update", job, fileWith("store.example.test")]);
  await answers("store.example.test", 200);
  await answers("shop.example.test", 404);
  const tasks = await cluster.json(["task", "list", job]);
  expect(tasks.map(({ attempts }) => attempts)).toEqual([1, 1]);

  await cluster.ok(["job", "scale", job, "main", "0"]);
  await answers("store.example.test", 503);
  await cluster.ok(["cancel", job]);
  await answers("store.example.test", 404);
  expect(traefik.log()).not.toContain("ERR");
});
