/**
 * Hosts in network namespaces of their own, each with a link to a hub. None has a route to anywhere
 * else, and the machine's own network is not touched.
 */
import { type ChildProcess, execFileSync, spawn, spawnSync } from "node:child_process";
import { existsSync, openSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../src/job-file/errors.ts";

/** The host with the bridge. The others are numbered from 1. */
export const HUB = 0;

export interface Link {
  /** Both apply in each direction. */
  readonly delayMs: number;
  readonly megabits: number;
}

export function needPrograms(packages: Readonly<Record<string, string>>): void {
  const missing = Object.entries(packages).filter(
    ([program]) => spawnSync("sh", ["-c", 'command -v "$0"', program]).status !== 0,
  );
  if (missing.length === 0) return;
  const names = missing.map(([program, from]) => `${program} (${from})`).join(", ");
  throw new InputError(`these programs must be on PATH: ${names}`);
}

export async function until<Value>(
  what: string,
  look: () => Value | false | undefined | Promise<Value | false | undefined>,
  limitMs = 180_000,
): Promise<Value> {
  for (const endMs = performance.now() + limitMs; performance.now() < endMs; await sleep(500)) {
    const value = await look();
    if (value) return value;
  }
  throw new Error(`${limitMs / 1000} s passed while waiting for ${what}`);
}

export function addressOf(host: number): string {
  return `10.77.0.${host + 1}`;
}

export class Network {
  readonly #dir: string;
  readonly #made: number[] = [];
  readonly #children: ChildProcess[] = [];

  /** `dir` takes logs and sockets. */
  constructor(dir: string) {
    if (process.getuid?.() !== 0) throw new InputError("network namespaces need root");
    needPrograms({ ip: "iproute2", tc: "iproute2", ss: "iproute2", nsenter: "util-linux" });
    this.#dir = dir;
  }

  addHub(): void {
    this.#addNamespace(HUB);
    this.#run(HUB, "ip link add hub type bridge");
    this.#run(HUB, `ip address add ${addressOf(HUB)}/24 dev hub`);
    this.#run(HUB, "ip link set hub up");
  }

  async addHost(host: number, link: Link | undefined): Promise<void> {
    this.#addNamespace(host);
    this.#run(HUB, `ip link add v${host} up type veth peer name eth0 netns ${this.#name(host)}`);
    this.#run(host, `ip address add ${addressOf(host)}/24 dev eth0`);
    this.#run(host, "ip link set eth0 up");
    if (link === undefined) return this.#run(HUB, `ip link set v${host} master hub`);
    const limit = `root tbf rate ${link.megabits}mbit burst 32kb latency 100ms`;
    this.#run(HUB, `tc qdisc add dev v${host} ${limit}`);
    this.#run(host, `tc qdisc add dev eth0 ${limit}`);
    await this.#delay(host, link.delayMs);
  }

  /** Not every kernel has netem, so frames pass through VDE's wirefilter, between two taps. */
  async #delay(host: number, delayMs: number): Promise<void> {
    needPrograms({ vde_switch: "vde-switch", wirefilter: "vde-wirefilter" });
    this.#run(HUB, `ip link add near${host} up type bridge`);
    this.#run(HUB, `ip link set v${host} master near${host}`);
    for (const [tap, bridge] of [
      [`a${host}`, `near${host}`],
      [`b${host}`, "hub"],
    ]) {
      this.#run(HUB, `ip tuntap add ${tap} mode tap`);
      this.#run(HUB, `ip link set ${tap} master ${bridge} up`);
    }
    const socket = join(this.#dir, `vde-${host}`);
    this.start(HUB, `switch-${host}`, [
      "vde_switch",
      "--hub",
      "--tap",
      `a${host}`,
      "--sock",
      socket,
    ]);
    await until("vde_switch", () => existsSync(join(socket, "ctl")));
    const wire = ["wirefilter", "-v", `${socket}:tap://b${host}`, "-d", `${delayMs}`];
    this.start(HUB, `wire-${host}`, wire);
  }

  /** The program and arguments that run `command` on a host. */
  on(host: number, command: readonly string[]): [string, string[]] {
    return ["nsenter", [`--net=/run/netns/${this.#name(host)}`, ...command]];
  }

  /** In the background, until `close`. Its standard input stays open, as VDE ends without one. */
  start(host: number, name: string, command: readonly string[], env = process.env): void {
    const log = openSync(join(this.#dir, `${name}.log`), "a");
    this.#children.push(spawn(...this.on(host, command), { env, stdio: ["pipe", log, log] }));
  }

  /** Ends every process in its namespaces, and removes those. */
  close(): void {
    for (const child of this.#children.splice(0)) child.kill("SIGKILL");
    for (const host of this.#made.splice(0)) {
      const pids = execFileSync("ip", ["netns", "pids", this.#name(host)], { encoding: "utf8" });
      for (const pid of pids.match(/\d+/g) ?? []) {
        try {
          process.kill(Number(pid), "SIGKILL");
        } catch {
          // It ended meanwhile.
        }
      }
      execFileSync("ip", ["netns", "delete", this.#name(host)]);
    }
  }

  #name(host: number): string {
    return `allot-placement-${process.pid}-${host}`;
  }

  #addNamespace(host: number): void {
    execFileSync("ip", ["netns", "add", this.#name(host)]);
    this.#made.push(host);
    this.#run(host, "ip link set lo up");
  }

  #run(host: number, words: string): void {
    execFileSync(...this.on(host, words.split(" ")));
  }
}
