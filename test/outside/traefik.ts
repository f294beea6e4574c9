/** Real Traefik in front of a cluster, with the configuration that deploy/ ships. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ROOT, type TestCluster } from "../support/cluster.ts";
import { freePorts } from "../support/nats-server.ts";
import { until } from "../support/wait.ts";

export interface Traefik {
  /** One request, on a connection of its own, with no retry. */
  ask(host: string, path?: string, method?: string): Promise<{ status: number; body: string }>;
  log(): string;
  stop(): Promise<void>;
}

export async function startTraefik(cluster: TestCluster): Promise<Traefik> {
  const [port] = await freePorts(1);
  const token = await cluster.ok(["token", "create", "--user", "traefik", "--read-only"]);
  const file = join(cluster.root, "traefik.yaml");
  const filled = readFileSync(join(ROOT, "deploy/traefik.yaml"), "utf8")
    .replace('":80"', `"127.0.0.1:${port}"`)
    .replace("http://127.0.0.1:7070", cluster.url)
    .replace("Bearer TOKEN", `Bearer ${token}`);
  writeFileSync(file, filled);
  const child = spawn(process.env.ALLOT_TEST_TRAEFIK as string, [`--configFile=${file}`], {
    cwd: cluster.root,
    env: {},
  });
  const exited = once(child, "exit");
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (log += chunk));
  const ask: Traefik["ask"] = async (host, path = "/", method = "GET") => {
    const sent = request({
      host: "127.0.0.1",
      port,
      path,
      method,
      headers: { host },
      agent: false,
    });
    const [response] = await once(sent.end(), "response");
    return { status: response.statusCode, body: await text(response) };
  };
  await until(() => ask("nobody.test"), "Traefik to listen");
  return {
    ask,
    log: () => log,
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
