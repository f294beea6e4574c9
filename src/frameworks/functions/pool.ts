/** A function pool: a framework like any user's, whose tasks are warm custom executors. */
import { fromQuantities, type Quantities, timesItFits } from "../../protocol/resources.ts";
import { advance } from "../../statecharts/chart.ts";
import { type WorkerEvent, workerChart } from "../../statecharts/worker.ts";
import type { Demand, Driver, FrameworkCallbacks, Offer, TaskUpdate } from "../library/types.ts";
import { packValue, unpackValue } from "../library/values.ts";
import { type Call, Calls, takeBack, type Worker } from "./calls.ts";
import {
  type Answer,
  type FromFunctions,
  MAX_CALL_BYTES,
  RETURNED,
  type RemoteFailure,
  type ToFunctions,
  UNSTARTED,
} from "./messages.ts";

export const WORKER_MODULE = "functions";

const MAX_WAITING_CALLS = 1_000_000;
const MAX_WAITING_BYTES = 1 << 30;
/** An aborted call that has not ended after this long is ended with its worker. */
const ABORT_GRACE_MS = 1000;
/** A worker runs this long before it may be given back. */
const MIN_TENURE_MS = 1000;
/** After giving a worker back, or failing to start one, the pool waits this long to ask again. */
const PAUSE_MS = 1000;
const MAX_FAILED_STARTS = 5;
/** A new pool on a busy cluster opens with the workers that it was offered within this time. */
const FIRST_OFFERS_MS = 500;
/** With no offer by then although there is room, the cluster is slow: wait again, this often at most. */
const MAX_WAITS_FOR_OFFERS = 20;

interface PoolConfig {
  readonly workers: number;
  readonly resources: Quantities;
  readonly gpuType?: Demand["gpuType"];
  readonly require: Demand["require"];
  readonly env: Readonly<Record<string, string>> | undefined;
  readonly retries: number;
  /** Asks for a call of `dispatch`. */
  wake(): void;
  later(delayMs: number, act: () => void): void;
  error(code: "invalid" | "full" | "lost", message: string): Error;
  /** Whether a worker could start now. Rejects if none ever could. */
  hasRoom(): Promise<boolean>;
  /** Its first workers are up, or cannot be had yet; or it has failed. */
  opened(error?: unknown): void;
}

export class Pool {
  readonly config: PoolConfig;
  readonly waiting = new Calls();
  readonly #workers = new Map<string, Worker>();
  #driver: Driver | undefined;
  #calls = 0;
  #launches = 0;
  #pauses = 0;
  #failedStarts = 0;
  #wasEverReady = false;
  #hasWaitedForOffers = false;
  #failure: { error: unknown } | undefined;

  constructor(config: PoolConfig) {
    this.config = config;
  }

  readonly callbacks: FrameworkCallbacks = {
    registered: (_, driver) => {
      this.#driver = driver;
      this.#demand();
      if (!this.#hasWaitedForOffers) this.#waitForOffers(1);
    },
    offers: (offers) => {
      for (const offer of offers) this.#launch(offer);
    },
    executorMessage: ({ executorId, message }) => {
      const worker = this.#workers.get(executorId);
      if (worker) this.#hear(worker, message as FromFunctions);
    },
    taskUpdate: (update) => this.#update(update),
    revoked: ({ taskId }) => this.#move(this.#workers.get(taskId), "revoked"),
    wanted: (taskId) => this.#move(this.#workers.get(taskId), "wanted"),
    error: (error) => this.fail(error),
  };

  get readyWorkers(): Worker[] {
    return [...this.#workers.values()].filter(({ state }) => state === "new" || state === "ready");
  }

  /** Throws, and never calls `settle`, if the call cannot be taken. */
  submit(name: string, values: unknown[], isAlone: boolean, settle: Call["settle"]): Call {
    const { config, waiting } = this;
    if (this.#failure) throw this.#failure.error;
    if (typeof name !== "string")
      throw config.error("invalid", "a function's name must be a string");
    if (waiting.size >= MAX_WAITING_CALLS || waiting.bytes >= MAX_WAITING_BYTES) {
      throw config.error("full", `${waiting.size} calls wait already: use map, which holds back`);
    }
    let args: Uint8Array;
    try {
      args = packValue(values, MAX_CALL_BYTES);
    } catch (error) {
      const problem = (error as Error).message;
      throw config.error("invalid", `the arguments of ${name} cannot be sent: ${problem}`);
    }
    const id = ++this.#calls;
    const call = { id, name, args, isAlone, deaths: 0, worker: null, weight: 0, settle };
    waiting.add(call, false);
    config.wake();
    return call;
  }

  /** Its `settle` will not be called. */
  abandon(call: Call): void {
    const { worker } = call;
    if (call.settle === null) return;
    call.settle = null;
    if (worker === null) return this.waiting.remove(call);
    this.#send(worker, ["abort", call.id]);
    if (worker.calls.size > 1) return;
    worker.load = 1;
    this.config.later(ABORT_GRACE_MS, () => {
      if (call.worker === worker) this.#move(worker, "stuck");
    });
  }

  dispatch(): void {
    if (this.waiting.size === 0) return;
    const send = this.#send.bind(this);
    this.waiting.dispatch(this.readyWorkers, (worker, orders) => send(worker, ["calls", orders]));
  }

  /** For good: every call, now and later, gets this error. */
  fail(error: unknown): void {
    if (this.#failure) return;
    this.#failure = { error };
    const held = [...this.#workers.values()].flatMap(({ calls }) => [...calls.values()]);
    this.#workers.clear();
    for (const call of [...held, ...this.waiting]) {
      this.waiting.remove(call);
      settle(call, error);
    }
    this.config.opened(error);
    void this.#driver?.stop();
  }

  #send({ id }: Worker, message: ToFunctions): void {
    this.#driver?.send(id, message);
  }

  #demand(): void {
    const { workers, resources, gpuType, require } = this.config;
    const count = this.#pauses > 0 ? 0 : workers - this.#workers.size;
    this.#driver?.demand({ id: "workers", resources, gpuType, require, count, lanes: false });
  }

  #pauseDemand(): void {
    this.#pauses += 1;
    this.#demand();
    this.config.later(PAUSE_MS, () => {
      this.#pauses -= 1;
      this.#demand();
    });
  }

  #launch(offer: Offer): void {
    const { workers, resources, env } = this.config;
    const fitting = timesItFits(fromQuantities(resources), fromQuantities(offer.resources));
    const length = Math.min(fitting, workers - this.#workers.size);
    const tasks = Array.from({ length }, () => {
      const id = `worker-${++this.#launches}`;
      const calls = new Map<number, Call>();
      this.#workers.set(id, { id, state: workerChart.initial, calls, load: 0, bytes: 0 });
      return { id, resources, env, executor: WORKER_MODULE, grace: "2s" };
    });
    this.#driver?.accept(offer.id, tasks);
  }

  #waitForOffers(waits: number): void {
    const decide = async (): Promise<void> => {
      const isSlow = this.#launches === 0 && !this.#failure && (await this.config.hasRoom());
      if (isSlow && waits < MAX_WAITS_FOR_OFFERS) return this.#waitForOffers(waits + 1);
      this.#hasWaitedForOffers = true;
      this.#checkOpened();
    };
    this.config.later(FIRST_OFFERS_MS, () => void decide().catch((error) => this.fail(error)));
  }

  #checkOpened(): void {
    if ([...this.#workers.values()].some(({ state }) => state === "starting")) return;
    if (this.#hasWaitedForOffers || this.#workers.size === this.config.workers)
      this.config.opened();
  }

  #move(worker: Worker | undefined, type: WorkerEvent["type"], end?: TaskUpdate): void {
    if (worker === undefined) return;
    for (const action of advance(workerChart, worker, { type })) {
      if (action === "countStart") this.#countStart(worker);
      else if (action === "countFailedStart") this.#countFailedStart(end as TaskUpdate);
      else if (action === "retryCalls") this.#retryCalls(worker, end as TaskUpdate);
      else if (action === "pauseDemand") this.#pauseDemand();
      else if (action === "replace") this.#demand();
      else if (action === "kill") this.#driver?.kill(worker.id);
      else for (const call of worker.calls.values()) this.#requeue(worker, call);
    }
  }

  #hear(worker: Worker, message: FromFunctions): void {
    if (message[0] !== "answers") return this.#move(worker, message[0]);
    for (const answer of message[1]) this.#answered(worker, answer);
    this.#move(worker, "answered");
  }

  #countStart(worker: Worker): void {
    this.#wasEverReady = true;
    this.#failedStarts = 0;
    this.config.later(MIN_TENURE_MS, () => this.#move(worker, "aged"));
    this.#checkOpened();
  }

  #answered(worker: Worker, [id, kind, value, tookMs]: Answer): void {
    const call = worker.calls.get(id);
    if (call === undefined) return;
    if (kind === UNSTARTED) return this.#requeue(worker, call);
    takeBack(worker, call);
    this.waiting.measured(call.name, tookMs);
    if (kind === RETURNED) settle(call, undefined, value);
    else settle(call, errorOf(unpackValue(value) as RemoteFailure));
  }

  #requeue(worker: Worker, call: Call): void {
    takeBack(worker, call);
    if (call.settle !== null) this.waiting.add(call, true);
  }

  #update(update: TaskUpdate): void {
    const { taskId, state } = update;
    if (state === "running" || state === "suspended") return;
    const worker = this.#workers.get(taskId);
    this.#workers.delete(taskId);
    this.#move(worker, state === "failed" ? "failed" : "ended", update);
  }

  #retryCalls(worker: Worker, end: TaskUpdate): void {
    // Being preempted is no call's fault, so it spends no retry; but it needs leave to repeat one.
    const cost = end.reason === "preempted" && this.config.retries > 0 ? 0 : 1;
    for (const call of worker.calls.values()) {
      call.deaths += cost;
      call.isAlone = true;
      if (call.deaths <= this.config.retries) {
        this.#requeue(worker, call);
      } else {
        takeBack(worker, call);
        const message = `${call.name}: its worker on ${end.agent} died: ${whyOf(end)}`;
        settle(call, this.config.error("lost", message));
      }
    }
  }

  #countFailedStart(end: TaskUpdate): void {
    this.#failedStarts += 1;
    const isHopeless = this.#failedStarts >= (this.#wasEverReady ? MAX_FAILED_STARTS : 1);
    if (isHopeless && this.#workers.size === 0) {
      const message = `a worker cannot start on ${end.agent}: ${whyOf(end)}`;
      return this.fail(this.config.error("invalid", message));
    }
    this.#pauseDemand();
    this.#checkOpened();
  }
}

function whyOf({ reason, message, exitCode }: TaskUpdate): string {
  return message ?? `${reason}${exitCode === null ? "" : `, exit code ${exitCode}`}`;
}

function settle(call: Call, error: unknown, result?: Uint8Array): void {
  const { settle } = call;
  call.settle = null;
  settle?.(error, result);
}

function errorOf({ name, message, stack, code }: RemoteFailure): Error {
  const error = Object.assign(new Error(message), code === undefined ? {} : { code });
  Object.defineProperty(error, "name", { value: name, configurable: true, writable: true });
  error.stack = stack ?? `${name}: ${message}`;
  return error;
}
