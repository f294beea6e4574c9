/** Says to the master all that an agent would, on the real link, but starts no process. */
import {
  createDialer,
  dial,
  dialerWakeAtMs,
  flushDialer,
  gaveUp,
  hear,
  mention,
  post,
  rest,
} from "../../src/actors/link/dialer.ts";
import type { Turn } from "../../src/actors/turn.ts";
import { type Address, address, LEADER } from "../../src/protocol/address.ts";
import type { Frame } from "../../src/protocol/frame.ts";
import type { AgentInfo, AgentMessage, Of, ToAgent } from "../../src/protocol/messages.ts";
import { add, dominantShare, fits, NONE, subtract } from "../../src/protocol/resources.ts";
import { keyOf, type Slot, type Update } from "../../src/protocol/slot.ts";
import type { Member } from "./crowd.ts";
import type { Tally } from "./tally.ts";

export const TASK_MS = 30_000;

interface Task {
  readonly slot: Slot;
  readonly startMs: number;
  endMs: number;
  update: Update;
}

export class EmulatedAgent implements Member {
  readonly address: Address;
  readonly #info: AgentInfo;
  readonly #tally: Tally;
  readonly #dialer = createDialer(LEADER);
  /** Until their outcomes are acknowledged. */
  readonly #tasks = new Map<string, Task>();
  /** Oldest first. */
  readonly #running: Task[] = [];
  #used = NONE;
  #life = 0;

  constructor(info: AgentInfo, tally: Tally) {
    this.address = address("agent", info.name, "emulated");
    this.#info = info;
    this.#tally = tally;
    dial(this.#dialer, 0);
  }

  hear(turn: Turn, from: Address, frame: Frame): void {
    const heard = hear(turn, this.#dialer, from, frame);
    if (heard === "connected") this.#register(turn);
    else if (heard !== "disconnected")
      for (const order of heard) this.#obey(turn, order as ToAgent);
  }

  step(turn: Turn): number {
    while (turn.nowMs >= this.#nextEndMs) this.#end(turn, this.#running.shift() as Task);
    if (gaveUp(turn, this.#dialer)) this.#tally.redials += 1;
    flushDialer(turn, this.#dialer);
    return Math.min(this.#nextEndMs, dialerWakeAtMs(this.#dialer, turn.timing));
  }

  /** False if it has no task. */
  hurry(nowMs: number, speed: number): boolean {
    for (const task of this.#running) task.endMs = nowMs + (task.endMs - nowMs) / speed;
    return this.#running.length > 0;
  }

  get #nextEndMs(): number {
    return this.#running[0]?.endMs ?? Infinity;
  }

  #say(message: AgentMessage): void {
    post(this.#dialer, message);
  }

  #register({ nowMs }: Turn): void {
    this.#say({
      type: "register",
      info: this.#info,
      life: this.#life,
      slots: this.#running.map(({ slot, startMs }) =>
        Object.assign({}, slot, { ranMs: nowMs - startMs }),
      ),
      frameworks: [...new Set([...this.#tasks.values()].map(({ slot }) => slot.framework))],
    });
    this.#reportLoad();
  }

  #reportLoad(): void {
    const part = dominantShare(this.#used, this.#info.resources);
    const load = { cpus: part, mem: part, networkBytesPerSecond: 0 };
    mention(this.#dialer, { type: "load", load } satisfies AgentMessage);
  }

  #obey(turn: Turn, order: ToAgent): void {
    switch (order.type) {
      case "registered":
        if (this.#life > 0 && order.life !== this.#life)
          throw new Error(`${this.address} was given up.`);
        this.#life = order.life;
        this.#dialer.maxBeatMs = order.heartbeatMs ?? Infinity;
        return this.#tally.registered(this, this.#dialer.epoch);
      case "rest":
        return rest(this.#dialer, order.restMs);
      case "launch":
        for (const { slot, task } of order.slots) this.#start(turn, slot, task?.id as string);
        return;
      case "acknowledge":
        for (const id of order.tasks) this.#tasks.delete(keyOf(order.framework, id));
        return;
      case "reconcile":
        return this.#reconcile(order);
      default:
        throw new Error(`${this.address} was told ${JSON.stringify(order)}.`);
    }
  }

  #start({ nowMs, wallMs }: Turn, slot: Slot, id: string): void {
    this.#used = add(this.#used, slot.resources);
    if (!fits(this.#used, this.#info.resources))
      throw new Error(`${this.address} is overcommitted.`);
    this.#tally.launched(slot.demand, this.#info, this.#dialer.epoch, nowMs);
    const task: Task = {
      slot,
      startMs: nowMs,
      endMs: nowMs + TASK_MS,
      update: { task: id, state: "running", startedAt: wallMs },
    };
    this.#tasks.set(keyOf(slot.framework, id), task);
    this.#running.push(task);
    this.#say({ type: "updates", framework: slot.framework, updates: [task.update] });
    this.#reportLoad();
  }

  #end({ wallMs }: Turn, task: Task): void {
    const { framework, key, resources } = task.slot;
    this.#used = subtract(this.#used, resources);
    task.update = {
      task: task.update.task,
      state: "succeeded",
      exitCode: 0,
      startedAt: task.update.startedAt,
      endedAt: wallMs,
      ranMs: TASK_MS,
      stdoutBytes: 0,
      stderrBytes: 0,
      cpuMs: TASK_MS,
      peakMemBytes: 1 << 20,
    };
    this.#say({ type: "updates", framework, updates: [task.update] });
    this.#say({ type: "closed", slots: [key] });
    this.#reportLoad();
  }

  #reconcile({ framework, tasks }: Of<ToAgent, "reconcile">): void {
    const updates = tasks
      .filter((id) => !this.#tasks.has(keyOf(framework, id)))
      .map((task): Update => ({ task, state: "dropped", reason: "never-started" }));
    for (const { slot, update } of this.#tasks.values()) {
      if (slot.framework === framework) updates.push(update);
    }
    if (updates.length > 0) this.#say({ type: "updates", framework, updates });
  }
}
