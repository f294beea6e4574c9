/** A source with NATS, the master and the stored images, and an agent on each of many hosts. */
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Agent } from "../../src/protocol/views.ts";
import { addressOf, HUB, Network, needPrograms, until } from "../placement/network.ts";

const COMMAND_LIMIT_MS = 1_800_000;
const STOP_LIMIT_MS = 90_000;

export interface Testbed {
  readonly dir: string;
  /** The cluster's folder. */
  readonly state: string;
  readonly network: Network;
  readonly hosts: readonly number[];
  /** Returns what it printed. */
  run(host: number, ...command: string[]): Promise<string>;
  allot(...args: string[]): Promise<string>;
  /** All that the source has sent so far, with headers and the cluster's own messages. */
  sentBytes(): Promise<number>;
}

export async function withTestbed<Result>(
  { agents, megabits }: { agents: number; megabits: number },
  use: (testbed: Testbed) => Promise<Result>,
): Promise<Result> {
  needPrograms({ "nats-server": "nats-server", runc: "runc", curl: "curl", busybox: "busybox" });
  // It takes over Ctrl-C, which experiments on virtual time would then never see.
  const { allotBin } = await import("../../bench/support/cluster.ts");
  const bin = [process.execPath, allotBin()];
  const dir = mkdtempSync(join(tmpdir(), "allot-images-"));
  chmodSync(dir, 0o755);
  const state = join(dir, "state");
  const env = { PATH: process.env.PATH, ALLOT_DIR: state };
  const network = new Network(dir);
  const close = (): void => {
    spawnSync(...network.on(HUB, [...bin, "down"]), { env, timeout: STOP_LIMIT_MS });
    network.close();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  };
  const run = async (host: number, ...command: string[]): Promise<string> => {
    const options = { env, cwd: dir, timeout: COMMAND_LIMIT_MS };
    return (await promisify(execFile)(...network.on(host, command), options)).stdout.trim();
  };
  const allot = (...args: string[]): Promise<string> => run(HUB, ...bin, ...args);
  const sentBytes = async (): Promise<number> =>
    JSON.parse(await run(HUB, "ip", "-s", "-j", "link", "show", "hub"))[0].stats64.tx.bytes;
  const limit = (host: number, device: string): void => {
    const words = `tc qdisc add dev ${device} root tbf rate ${megabits}mbit burst 32kb latency 50ms`;
    execFileSync(...network.on(host, words.split(" ")));
  };
  const hosts = Array.from({ length: agents }, (_, at) => at + 1);

  process.prependOnceListener("exit", close);
  try {
    network.addHub();
    // This slows what the source itself sends, and not what its bridge forwards.
    limit(HUB, "hub");
    network.start(HUB, "nats", ["nats-server", "-js", "-sd", dir, "-a", addressOf(HUB)]);
    await until("NATS", () => /is ready/.test(readFileSync(join(dir, "nats.log"), "utf8")));
    await allot("up", "--agents", "0", "--nats", `nats://${addressOf(HUB)}:4222`);
    for (const host of hosts) {
      await network.addHost(host, undefined);
      limit(host, "eth0");
      limit(HUB, `v${host}`);
      const flags = ["--name", `agent-${host}`, "--cpus", "1", "--mem", "1G"];
      network.start(
        host,
        `agent-${host}`,
        [...bin, "agent", "start", "--allow-plaintext", ...flags],
        env,
      );
      // One at a time, or they would starve each other as they start.
      const log = join(dir, `agent-${host}.log`);
      await until(`agent-${host}`, () => /"msg":"started"/.test(readFileSync(log, "utf8")));
    }
    await until("the agents", async () => {
      const all: Agent[] = JSON.parse(await allot("agent", "list", "--json"));
      return all.filter((agent) => agent.state === "active").length === agents;
    });
    return await use({ dir, state, network, hosts, run, allot, sentBytes });
  } finally {
    process.off("exit", close);
    close();
  }
}
