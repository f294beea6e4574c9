/** The faults: which, on whom, and for how long. */
import { appendFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../../src/client/api.ts";
import type { Random } from "../../src/simulator/random.ts";
import { takeovers } from "../support/logs.ts";
import type { Hazard } from "./check.ts";
import { runHog } from "./hogs.ts";
import { AGENT_LOST_AFTER_MS, type Service, signal, type Testbed } from "./testbed.ts";

export const PACE_MS = 1400;
const LASTS_MS = [300, 5000] as const;
/** Well past the time after which an agent is lost. */
const EXILE_MS = AGENT_LOST_AFTER_MS * 1.5;
/**
 * Each new leader counts an agent's silence afresh, and leaders seldom last that long here. So
 * during one exile in so many, the leader is spared.
 */
const EXILES_PER_LOSS = 4;
/** How often a fault of a master or a scheduler aims at the one in charge, and not at any. */
const AIM = 0.6;

/**
 * Dealt in shuffled rounds, so that even a short run has every kind. A deafened host can still send,
 * and an exiled agent is isolated until it is lost. An abandoned one is killed, and stays down for as
 * long, while its executor runs on. A broken agent can start nothing. An agent's disk is filled
 * from outside or flooded by a task, and its memory is hogged by one.
 */
const KINDS = [
  ["kill", "nats"],
  ["kill", "master"],
  ["kill", "batch"],
  ["kill", "agent"],
  ["kill", "executor"],
  ["stop", "nats"],
  ["stop", "master"],
  ["stop", "batch"],
  ["stop", "agent"],
  ["stop", "executor"],
  ["isolate", "nats"],
  ["isolate", "master"],
  ["isolate", "agent"],
  ["deafen", "master"],
  ["exile", "agent"],
  ["abandon", "agent"],
  ["break", "agent"],
  ["fill", "agent"],
  ["flood", "agent"],
  ["hog", "agent"],
] as const;
type Kind = (typeof KINDS)[number];
const SPARING_KINDS = KINDS.filter(
  ([way, target]) =>
    way !== "exile" && way !== "abandon" && target !== "nats" && target !== "master",
);
type Undo = () => unknown;

export async function inflict(
  bed: Testbed,
  api: Api,
  [way, target]: Kind,
  victim: Service,
): Promise<Undo> {
  const pid = target === "executor" ? bed.executorOf(victim) : victim.pid;
  if (way === "kill" && target === "executor") {
    signal(pid, "SIGKILL");
    return () => {};
  }
  if (way === "kill" || way === "abandon") {
    victim.kill();
    return () => victim.start();
  }
  if (way === "stop") {
    signal(pid, "SIGSTOP");
    return () => signal(pid, "SIGCONT");
  }
  if (way === "break" || way === "fill")
    return bed.machines.get(victim.name)?.[way]() ?? (() => {});
  if (way === "flood" || way === "hog") {
    const ended = runHog(api, way, victim.name);
    // It is awaited as the fault is undone.
    ended.catch(() => {});
    return () => ended;
  }
  const others = bed.network.hosts.filter((host) => host !== victim.host);
  return victim.host.cut(others, way === "deafen");
}

export class Injector {
  /** Faults made, by kind. */
  readonly counts: Record<string, number> = {};
  readonly hazards: Hazard[] = [];
  readonly #bed: Testbed;
  readonly #api: Api;
  readonly #random: Random;
  /** Services under a fault. */
  readonly #busy = new Set<Service>();
  readonly #healing = new AbortController();
  #spareUntilMs = 0;

  constructor(bed: Testbed, api: Api, random: Random) {
    this.#bed = bed;
    this.#api = api;
    this.#random = random;
  }

  /** Makes `count` faults, which overlap, and then undoes those that still last. */
  async run(count: number): Promise<void> {
    const lasting: Promise<void>[] = [];
    const deck: Kind[] = [];
    try {
      while (lasting.length < count) {
        if (deck.length === 0) deck.push(...KINDS);
        const hand = performance.now() < this.#spareUntilMs ? [...SPARING_KINDS] : deck;
        const index = this.#random.int(0, hand.length - 1);
        const kind = hand[index] as Kind;
        const victim = this.#choose(kind);
        if (victim) {
          hand.splice(index, 1);
          const undo = await inflict(this.#bed, this.#api, kind, victim);
          lasting.push(this.#last(kind, victim, undo));
        }
        await sleep(victim ? this.#random.int(PACE_MS / 2, PACE_MS * 1.5) : PACE_MS / 16);
      }
    } finally {
      this.#healing.abort();
      await Promise.all(lasting);
    }
  }

  /** NATS promises nothing without a majority, so only one of its nodes suffers at a time. */
  #choose([, target]: Kind): Service | undefined {
    const { nats, masters, schedulers, agents, dir } = this.#bed;
    const all = { nats, master: masters, batch: schedulers, agent: agents, executor: agents }[
      target
    ];
    const free = all.filter((service) => !this.#busy.has(service) && service.pid !== undefined);
    if (target === "nats" && free.length < all.length) return undefined;
    const able = free.filter((one) => target !== "executor" || this.#bed.executorOf(one));
    if (able.length === 0) return undefined;
    const any = this.#random.pick(able);
    if ((target !== "master" && target !== "batch") || !this.#random.chance(AIM)) return any;
    const inCharge = takeovers(dir, target).at(-1)?.pid;
    return able.find(({ pid }) => pid === inCharge) ?? any;
  }

  async #last([way, target]: Kind, victim: Service, undo: Undo): Promise<void> {
    const kind = `${way} ${target}`;
    const fromSeconds = uptime();
    this.counts[kind] = (this.counts[kind] ?? 0) + 1;
    if (way === "exile" && this.counts[kind] % EXILES_PER_LOSS === 2) {
      this.#spareUntilMs = performance.now() + EXILE_MS;
    }
    this.#busy.add(victim);
    this.#note(`${kind} ${victim.name}`);
    const isLong = way === "exile" || way === "abandon";
    const lastsMs = isLong ? EXILE_MS : this.#random.within(LASTS_MS);
    await sleep(lastsMs, undefined, { signal: this.#healing.signal }).catch(() => {});
    await undo();
    this.#note(`undo ${kind} ${victim.name}`);
    this.#busy.delete(victim);
    if (isLong || kind === "kill executor") {
      this.hazards.push({ agent: victim.name, fromSeconds, toSeconds: uptime() });
    }
  }

  #note(msg: string): void {
    const line = JSON.stringify({ time: Date.now(), uptime: uptime(), msg });
    appendFileSync(join(this.#bed.dir, "logs", "faults.log"), `${line}\n`);
  }
}
