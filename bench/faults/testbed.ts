/** 3 NATS nodes, 3 masters each with a batch scheduler, and 4 agents, on hosts of their own, over TLS. */
import { type ChildProcess, execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  closeSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Api } from "../../src/client/api.ts";
import { numbered } from "../../src/services/settings/apply.ts";
import { agentFolder, agentNames, readCa, readToken } from "../../src/services/state/folder.ts";
import { runningServices } from "../../src/services/state/processes.ts";
import { killLeftovers } from "../../src/services/wiring/leftovers.ts";
import { natsServerBinary } from "../../test/support/nats-binary.ts";
import { until } from "../support/benchmark.ts";
import { allotBin } from "../support/cluster.ts";
import { Machine } from "./machine.ts";
import { type Host, Network, PATH } from "./network.ts";

const PORTS = { nats: 4222, monitor: 8222, gateway: 7070, mesos: 5050 };
const AGENTS = 4;
const AGENT_CPUS = 16;
/** Far below the default, so that a run sees agents lost and come back. */
export const AGENT_LOST_AFTER_MS = 20_000;
const RESTART_MS = 250;
const MAX_KILL_ROUNDS = 200;

export function signal(pid: number | undefined, name: NodeJS.Signals): void {
  try {
    if (pid) process.kill(pid, name);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

/** A process that is started again when it ends, as an init system would. */
export class Service {
  readonly name: string;
  readonly host: Host;
  /** How it ended, each time that nobody had killed it. */
  readonly crashes: string[] = [];
  readonly #command: readonly string[];
  readonly #dir: string;
  #child: ChildProcess | undefined;
  #isWanted = false;

  constructor(name: string, host: Host, dir: string, command: readonly string[]) {
    this.name = name;
    this.host = host;
    this.#dir = dir;
    this.#command = command;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  start(): void {
    this.#isWanted = true;
    if (this.#child) return;
    const path = join(this.#dir, "logs", `${this.name}.log`);
    const log = openSync(path, "a");
    const env = { PATH, ALLOT_DIR: this.#dir };
    const child = this.host.spawn(this.#command, { env, stdio: ["ignore", log, log] });
    closeSync(log);
    this.#child = child;
    child.once("exit", (code, signalled) => {
      this.#child = undefined;
      if (!this.#isWanted) return;
      const last = readFileSync(path, "utf8").trimEnd().split("\n").at(-1) ?? "";
      if (!child.killed) {
        this.crashes.push(`${this.name} ended by itself with ${signalled ?? code}: ${last}`);
      }
      setTimeout(() => this.#isWanted && this.start(), RESTART_MS);
    });
  }

  /** Leaves it running, but will not start it again. */
  disown(): void {
    this.#isWanted = false;
  }

  kill(): void {
    this.disown();
    this.#child?.kill("SIGKILL");
  }
}

export class Testbed {
  readonly dir = mkdtempSync(join(tmpdir(), "allot-faults-"));
  readonly network: Network;
  readonly nats: readonly Service[];
  readonly masters: readonly Service[];
  readonly schedulers: readonly Service[];
  readonly agents: readonly Service[];
  /** By the agent's name. */
  readonly machines = new Map<string, Machine>();
  /** Of each master, once it has started. */
  readonly urls: string[] = [];
  readonly mesosUrls: string[] = [];
  readonly #allot: readonly string[];
  readonly #monitors: string[] = [];

  constructor() {
    const natsServer = natsServerBinary({ replicated: true });
    this.#allot = [process.execPath, allotBin()];
    chmodSync(this.dir, 0o711);
    mkdirSync(join(this.dir, "logs"));
    const names = [...numbered("nats", 3), ...numbered("master", 3), ...numbered("agent", AGENTS)];
    this.network = new Network(names);
    const hosts = (kind: string): Host[] =>
      this.network.hosts.filter(({ name }) => name.startsWith(kind));
    const allot = (name: string, host: Host, args: string): Service =>
      new Service(name, host, this.dir, [...this.#allot, ...args.split(" ")]);
    // NATS has hosts of its own here, so that it can be cut off apart from the masters.
    const folders = join(this.dir, "machines");
    const machines = hosts("nats").flatMap(({ address }) => ["--host", address]);
    execFileSync(process.execPath, [allotBin(), "init", folders, ...machines]);
    cpSync(join(folders, machines[1] ?? ""), this.dir, { recursive: true });
    this.nats = hosts("nats").map((host) => {
      const folder = join(folders, host.address);
      appendFileSync(join(folder, "nats.conf"), `http: "${host.address}:${PORTS.monitor}"\n`);
      const command = ["env", "-C", folder, "GOMAXPROCS=1", natsServer, "-c", "nats.conf"];
      return new Service(host.name, host, this.dir, command);
    });
    rmSync(join(this.dir, "allot.yaml"));
    const settings = `--port ${PORTS.gateway} --mesos-port ${PORTS.mesos} --agent-lost-after ${AGENT_LOST_AFTER_MS}ms`;
    this.masters = hosts("master").map((host) =>
      allot(host.name, host, `master start --name ${host.name} ${settings}`),
    );
    this.schedulers = hosts("master").map((host, index) =>
      allot(`batch-${index + 1}`, host, "framework start batch"),
    );
    this.agents = hosts("agent").map((host) => {
      const machine = new Machine(agentFolder(this.dir, host.name));
      this.machines.set(host.name, machine);
      const args = `agent start --name ${host.name} --cpus ${AGENT_CPUS} --mem 1G`.split(" ");
      return new Service(host.name, host, this.dir, machine.within([...this.#allot, ...args]));
    });
  }

  get services(): Service[] {
    return [...this.nats, ...this.masters, ...this.schedulers, ...this.agents];
  }

  get token(): string {
    return readToken(this.dir);
  }

  get ca(): string | undefined {
    return readCa(this.dir);
  }

  /** Returns a client of all three gateways. */
  async start(): Promise<Api> {
    await this.network.connected;
    for (const node of this.nats) node.start();
    for (const [index, { host }] of this.masters.entries()) {
      const expose = async (port: number): Promise<string> =>
        (await host.expose("127.0.0.1", port)).replace("http:", "https:");
      this.urls.push(await expose(PORTS.gateway));
      this.mesosUrls.push(await expose(PORTS.mesos));
      this.#monitors.push(await host.expose(this.nats[index]?.host.address ?? "", PORTS.monitor));
    }
    for (const service of this.services) service.start();
    const api = new Api({ urls: this.urls, token: this.token, ca: this.ca });
    await this.whole(api).catch((error: unknown) => {
      api.close();
      throw error;
    });
    return api;
  }

  /** Resolves once every replica is current, and every standby and agent has joined. */
  async whole(api: Api): Promise<void> {
    await until("every agent", async () => (await api.status()).readyAgents === AGENTS);
    await until("the batch framework's standbys", async () =>
      (await api.listFrameworks()).some(({ id, standbys }) => id === "batch" && standbys >= 2),
    );
    for (const monitor of this.#monitors) {
      await until("NATS's replicas", async () => {
        const answer = await fetch(`${monitor}/healthz`, { signal: AbortSignal.timeout(5000) });
        return (await answer.text()) !== "" && answer.ok;
      });
    }
  }

  executorOf(agent: Service): number | undefined {
    return runningServices(this.dir).findLast(
      ({ kind, name }) => kind === "executor" && name === agent.name,
    )?.pid;
  }

  /** What runs on the agents' hosts beside each agent and its executor. */
  strays(): string[] {
    return this.agents.flatMap((agent) => {
      const known = [agent.pid, this.executorOf(agent)];
      return agent.host
        .processes()
        .filter((pid) => !known.includes(pid))
        .map((pid) => `${agent.name}: ${commandOf(pid)}`);
    });
  }

  /** Blocks, so that it can run as the process exits. Removes the folder unless told to keep it. */
  close(keepFolder: boolean): void {
    for (const service of this.services) service.kill();
    const pause = new Int32Array(new SharedArrayBuffer(4));
    for (let round = 0; round < MAX_KILL_ROUNDS; round++) {
      const left = this.network.hosts.flatMap((host) => host.processes());
      for (const pid of left) signal(pid, "SIGKILL");
      if (left.length === 0) break;
      Atomics.wait(pause, 0, 0, 25);
    }
    this.network.close();
    // This removes the executors' cgroups.
    for (const name of agentNames(this.dir)) killLeftovers(agentFolder(this.dir, name));
    for (const machine of this.machines.values()) machine.close(keepFolder);
    if (!keepFolder) rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }
}

function commandOf(pid: number): string {
  try {
    return `${pid} ${readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim()}`;
  } catch {
    return String(pid);
  }
}
