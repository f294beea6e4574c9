/** A real cluster on a `Network`: NATS, master and frameworks on the hub, an agent on each host. */
import { execFile, spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { JobFile } from "../../src/job-file/job.ts";
import type { Agent, Job, Task } from "../../src/protocol/views.ts";
import { addressOf, HUB, type Link, Network, needPrograms, until } from "./network.ts";

export const AGENTS = 3;
export const AGENT_CPUS = 4;

const NATS = `nats://${addressOf(HUB)}:4222`;
const COMMAND_LIMIT_MS = 300_000;
const STOP_LIMIT_MS = 60_000;

export interface Testbed {
  /** Where tasks run. */
  readonly dir: string;
  readonly network: Network;
  /** Runs a command on the hub, and returns what it printed. */
  run(...command: string[]): Promise<string>;
  allot(...args: string[]): Promise<string>;
  submit(file: JobFile): Promise<string>;
  job(id: string): Promise<Job>;
  tasks(id: string): Promise<Task[]>;
  agents(): Promise<Agent[]>;
  /** Cancels the job if it still runs, and waits until all agents are empty. */
  finish(id: string): Promise<void>;
}

export async function withTestbed<Result>(
  link: Link | undefined,
  use: (testbed: Testbed) => Promise<Result>,
): Promise<Result> {
  needPrograms({ "nats-server": "nats-server" });
  // It takes over Ctrl-C, which experiments on virtual time would then never see.
  const { allotBin } = await import("../../bench/support/cluster.ts");
  const allot = [process.execPath, allotBin()];
  const dir = mkdtempSync(join(tmpdir(), "allot-placement-"));
  chmodSync(dir, 0o755);
  const env = { PATH: process.env.PATH, ALLOT_DIR: join(dir, "state") };
  const network = new Network(dir);
  const close = (): void => {
    spawnSync(...network.on(HUB, [...allot, "down"]), { env, timeout: STOP_LIMIT_MS });
    network.close();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  };
  process.prependOnceListener("exit", close);
  try {
    const testbed = testbedOf(dir, network, allot, env);
    network.addHub();
    network.start(HUB, "nats", ["nats-server", "-js", "-sd", dir, "-a", addressOf(HUB)]);
    await until("NATS", () => /is ready/.test(readFileSync(join(dir, "nats.log"), "utf8")));
    await testbed.allot("up", "--agents", "0", "--nats", NATS);
    for (let host = 1; host <= AGENTS; host++) {
      await network.addHost(host, link);
      const flags = [
        "--name",
        `agent-${host}`,
        "--host",
        addressOf(host),
        "--cpus",
        `${AGENT_CPUS}`,
      ];
      network.start(
        host,
        `agent-${host}`,
        [...allot, "agent", "start", "--allow-plaintext", ...flags],
        env,
      );
    }
    await until("the agents", async () => {
      const agents = await testbed.agents();
      return agents.filter(({ measured }) => measured !== null).length === AGENTS;
    });
    return await use(testbed);
  } finally {
    process.off("exit", close);
    close();
  }
}

function testbedOf(dir: string, network: Network, bin: string[], env: NodeJS.ProcessEnv): Testbed {
  const options = { env, cwd: dir, timeout: COMMAND_LIMIT_MS };
  const run = async (...command: string[]): Promise<string> =>
    (await promisify(execFile)(...network.on(HUB, command), options)).stdout.trim();
  const allot = (...args: string[]): Promise<string> => run(...bin, ...args);
  const json = async (...args: string[]) => JSON.parse(await allot(...args, "--json"));
  const agents = (): Promise<Agent[]> => json("agent", "list");
  return {
    ...{ dir, network, run, allot, agents },
    submit(file) {
      writeFileSync(join(dir, "job.json"), JSON.stringify(file));
      return allot("submit", "job.json");
    },
    job: (id) => json("job", "show", id),
    tasks: (id) => json("task", "list", id),
    async finish(id) {
      await allot("cancel", id);
      await until("empty agents", async () => (await agents()).every(({ used }) => !used.cpus));
    },
  };
}
