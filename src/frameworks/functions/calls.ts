/** The calls of a pool that wait, and which worker gets them. */
import type { WorkerState } from "../../statecharts/worker.ts";
import { MAX_BATCH_BYTES, type Order } from "./messages.ts";

/** A worker is given about this much work at once: enough to hide the round trip. */
const WORK_MS = 20;
const MAX_CALLS_PER_WORKER = 1024;
/** The weight of the latest call in a function's mean time. */
const SMOOTHING = 1 / 16;
const MAX_NAMES = 10_000;

export interface Call {
  readonly id: number;
  readonly name: string;
  readonly args: Uint8Array;
  /** Shares its worker with no other call, so that the worker's death is its affair alone. */
  isAlone: boolean;
  deaths: number;
  worker: Worker | null;
  /** The part of its worker that it takes up, from 0 to 1. */
  weight: number;
  /** Null once its caller has an answer, or wants none. */
  settle: ((error: unknown, result?: Uint8Array) => void) | null;
}

export interface Worker {
  readonly id: string;
  state: WorkerState;
  readonly calls: Map<number, Call>;
  load: number;
  bytes: number;
}

export class Calls {
  /** Those that a worker has had go first. */
  readonly #again = new Set<Call>();
  readonly #fresh = new Set<Call>();
  readonly #times = new Map<string, { meanMs: number; samples: number }>();
  bytes = 0;

  get size(): number {
    return this.#again.size + this.#fresh.size;
  }

  add(call: Call, isAgain: boolean): void {
    (isAgain ? this.#again : this.#fresh).add(call);
    this.bytes += call.args.length;
  }

  remove(call: Call): void {
    if (this.#fresh.delete(call) || this.#again.delete(call)) this.bytes -= call.args.length;
  }

  *[Symbol.iterator](): Generator<Call, undefined> {
    yield* this.#again;
    yield* this.#fresh;
  }

  measured(name: string, tookMs: number): void {
    const times = this.#times.get(name) ?? { meanMs: 0, samples: 0 };
    if (times.samples === 0 && this.#times.size < MAX_NAMES) this.#times.set(name, times);
    times.samples += 1;
    times.meanMs += Math.max(SMOOTHING, 1 / times.samples) * (tookMs - times.meanMs);
  }

  /** How many calls of the function a worker may hold: more than one once they prove short. */
  depthOf(name: string): number {
    const times = this.#times.get(name);
    if (times === undefined) return 1;
    return Math.max(1, Math.min(WORK_MS / times.meanMs, times.samples, MAX_CALLS_PER_WORKER));
  }

  /** Shares out what waits, the idlest workers first. */
  dispatch(workers: Worker[], send: (worker: Worker, orders: Order[]) => void): void {
    const waiting = this[Symbol.iterator]();
    let next = waiting.next().value;
    for (let open = workers.sort((a, b) => a.load - b.load); next && open.length > 0; ) {
      const share = Math.ceil(this.size / open.length);
      open = open.filter((worker) => {
        const orders: Order[] = [];
        while (next && orders.length < share && this.#give(worker, next)) {
          orders.push([next.id, next.name, next.args]);
          next = waiting.next().value;
        }
        if (orders.length > 0) send(worker, orders);
        return orders.length === share;
      });
    }
  }

  #give(worker: Worker, call: Call): boolean {
    const weight = call.isAlone ? 1 : 1 / this.depthOf(call.name);
    const isFull = worker.load + weight > 1 || worker.bytes > MAX_BATCH_BYTES;
    if (isFull && worker.calls.size > 0) return false;
    this.remove(call);
    call.worker = worker;
    call.weight = weight;
    worker.calls.set(call.id, call);
    worker.load += weight;
    worker.bytes += call.args.length;
    return true;
  }
}

export function takeBack(worker: Worker, call: Call): void {
  worker.calls.delete(call.id);
  worker.load = worker.calls.size === 0 ? 0 : worker.load - call.weight;
  worker.bytes -= call.args.length;
  call.worker = null;
}
