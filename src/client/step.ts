/** Drives one step through all of its tasks: what `allot exec`, `srun` and the library stand on. */
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClaimRequest, Place, StartRequest, StepGrant } from "../api/steps.ts";
import { MAX_TASKS_PER_STEP } from "../protocol/step-limits.ts";
import type { StepEvent } from "../protocol/steps.ts";
import { backOffMs } from "../protocol/time.ts";
import { AllotError } from "./errors.ts";
import { InputPump } from "./input-pump.ts";
import type { PartName, StepRoutes } from "./step-routes.ts";

const DEFAULT_PATIENCE_MS = 60_000;
const SIGNS_OF_LIFE_PER_PATIENCE = 6;
const FIRST_PAUSE_MS = 5;
const MAX_PAUSE_MS = 1000;
/** A start that takes longer than this is waiting for something worth a word. */
const QUIET_WAIT_MS = 1000;
/** A step that cannot be closed in this time is left to notice its client's silence. */
const CLOSE_TIMEOUT_MS = 15_000;

export interface StepOptions {
  /** How long the step and its client go on without each other. */
  readonly patienceMs?: number | undefined;
  /** Called once for each reason why it does not start at once. */
  readonly onWait?: ((why: "siblings" | "suspended") => void) | undefined;
}

export interface StepPart extends Omit<StartRequest, "patienceMs"> {
  readonly place: Place;
}

export type RankExit = Extract<StepEvent, { type: "exit" }>;

interface Batch {
  readonly part: StepPart;
  readonly events: StepEvent[];
  readonly cursor: number;
}

export class Step {
  readonly id: string = randomUUID();
  readonly #routes: StepRoutes;
  readonly #patienceMs: number;
  readonly #onWait: StepOptions["onWait"];
  readonly #closed = new AbortController();
  /** Where an executor may know of it. */
  readonly #places = new Set<string>();
  /** Those of them that keep a claim. */
  readonly #keepers = new Set<string>();
  /** The parts with ranks that have not been seen to exit. */
  readonly #running = new Map<StepPart, Set<number>>();
  readonly #heartbeat: NodeJS.Timeout;
  /** Orders go out one after another. */
  #lastOrder: Promise<unknown> = Promise.resolve();
  #serial = 0;
  #closing: Promise<void> | undefined;

  constructor(routes: StepRoutes, { patienceMs = DEFAULT_PATIENCE_MS, onWait }: StepOptions = {}) {
    this.#routes = routes;
    this.#patienceMs = patienceMs;
    this.#onWait = onWait;
    setMaxListeners(0, this.#closed.signal);
    const beat = (): void => {
      for (const place of this.#places) {
        routes.keep(this.#at(place), this.#closed.signal).catch(() => {});
      }
    };
    this.#heartbeat = setInterval(beat, patienceMs / SIGNS_OF_LIFE_PER_PATIENCE).unref();
  }

  /** All that a task has. Ask it before anything else there. */
  async sizeOf(place: Place): Promise<{ cpus: number; gpus: number }> {
    const { has } = await this.#open(place, (part, signal) => this.#routes.keep(part, signal));
    if (has === null) throw taskEnded(place);
    return has;
  }

  /** Waits until the gang's other steps leave room. `keeper` is the gang's first task. */
  async claim(
    keeper: Place,
    claim: Omit<ClaimRequest, "patienceMs">,
  ): Promise<{ number: number; grants: StepGrant[] }> {
    this.#places.add(keeper.place);
    this.#keepers.add(keeper.place);
    const body = { ...claim, patienceMs: this.#patienceMs };
    for (let tries = 0, waits = false; ; tries++) {
      const { state, number, grants } = await this.#open(keeper, (part, signal) =>
        this.#routes.claim(part, body, waits, signal),
      );
      if (grants !== null) return { number: number ?? 0, grants };
      if (state === "new") await this.#pause(tries);
      else if (state !== "waiting") throw taskEnded(keeper);
      else if (!waits) this.#onWait?.("siblings");
      waits ||= state === "waiting";
    }
  }

  /** Resolves once every part has been handed to its task. If it rejects, close the step. */
  async start(parts: readonly StepPart[]): Promise<void> {
    if (parts.length > MAX_TASKS_PER_STEP) {
      throw new AllotError(
        "invalid",
        `a step spans at most ${MAX_TASKS_PER_STEP} tasks, not ${parts.length}`,
      );
    }
    let sayAtMs = performance.now() + QUIET_WAIT_MS;
    const startOne = async (part: StepPart): Promise<void> => {
      const { place, ...request } = part;
      this.#places.add(place.place);
      this.#running.set(part, new Set(part.ranks.map(({ rank }) => rank)));
      const body = { ...request, patienceMs: this.#patienceMs };
      for (let tries = 0; ; tries++) {
        const { state } = await this.#open(place, (at, signal) =>
          this.#routes.start(at, body, signal),
        );
        if (state === "closed") throw taskEnded(place);
        if (state !== "new" && state !== "granted") return;
        if (performance.now() > sayAtMs) {
          sayAtMs = Infinity;
          this.#onWait?.("suspended");
        }
        await this.#pause(tries);
      }
    };
    await Promise.all(parts.map(startOne));
  }

  /**
   * All output, and one exit for each rank, read no faster than they are consumed. A rank whose
   * agent or executor is lost exits with the reason `lost`.
   */
  async *events(): AsyncGenerator<StepEvent, void> {
    const settled: Promise<Batch>[] = [];
    let wake = (): void => {};
    const read = (part: StepPart, cursor: number): void => {
      const batch = this.#read(part, cursor);
      const settle = (): void => {
        settled.push(batch);
        wake();
      };
      batch.then(settle, settle);
    };
    for (const part of this.#running.keys()) read(part, 0);
    while (this.#running.size > 0) {
      if (settled.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      const { part, events, cursor } = await (settled.shift() as Promise<Batch>);
      const ranks = this.#running.get(part);
      for (const event of events) if (event.type === "exit") ranks?.delete(event.rank);
      if (ranks?.size) read(part, cursor);
      else this.#running.delete(part);
      yield* events;
    }
  }

  /** What sends a stream to a rank. It ends when the rank or the step does. */
  pump(rank: number, stream: "stdin" | "socket"): InputPump {
    const [{ place } = {} as Partial<StepPart>, ranks] =
      [...this.#running].find(([, ranks]) => ranks.has(rank)) ?? [];
    return new InputPump(async ({ attempt: _, shown: __, ...input }, bytes, signal) => {
      const isOver = place === undefined || !ranks?.has(rank) || this.#closed.signal.aborted;
      if (isOver) throw new AllotError("conflict", `rank ${rank} has ended`);
      const both = AbortSignal.any([signal, this.#closed.signal]);
      const taken = await this.#routes
        .write(this.#at(place.place), { ...input, rank, stream }, bytes, both)
        .catch((error: unknown) => {
          if (!hasCode(error, "not-found") && !both.aborted) throw error;
          throw new AllotError("conflict", `rank ${rank} has ended`);
        });
      return { attempt: 1, offset: taken.offset };
    });
  }

  /** Sends all of its processes a signal, such as `SIGUSR1`, once. */
  signal(name: string): Promise<void> {
    const body = { signal: name, serial: ++this.#serial };
    return this.#order((part, signal) => this.#routes.signal(part, body, signal));
  }

  /** SIGTERM, and SIGKILL 5 s later. `events` goes on to the exits. */
  stop(): Promise<void> {
    return this.#order((part, signal) => this.#routes.stop(part, signal));
  }

  /** Kills what is left of it, and gives back what it has claimed. Never rejects. */
  close(): Promise<void> {
    clearInterval(this.#heartbeat);
    this.#closed.abort(new AllotError("conflict", "the step was closed"));
    this.#closing ??= closeStep(this.#routes, this.remains());
    return this.#closing;
  }

  /** What `closeStep` needs, for whoever must close it in its client's place. */
  remains(): StepRemains {
    const others = [...this.#places].filter((place) => !this.#keepers.has(place));
    return { step: this.id, others, keepers: [...this.#keepers] };
  }

  #at(place: string): PartName {
    return { step: this.id, place };
  }

  #pause(tries: number): Promise<void> {
    const { signal } = this.#closed;
    const pauseMs = backOffMs(tries, FIRST_PAUSE_MS, MAX_PAUSE_MS);
    return sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
  }

  #order(send: Call<unknown>): Promise<void> {
    const sendTo = ({ place }: StepPart): Promise<unknown> =>
      this.#persist(place, send).catch((error: unknown) => {
        if (!hasCode(error, "not-found") && !this.#closed.signal.aborted) throw error;
      });
    const sent = this.#lastOrder.then(() => Promise.all([...this.#running.keys()].map(sendTo)));
    this.#lastOrder = sent.catch(() => {});
    return sent.then(() => {});
  }

  async #read(part: StepPart, cursor: number): Promise<Batch> {
    try {
      const page = await this.#persist(part.place, (at, signal) =>
        this.#routes.read(at, cursor, signal),
      );
      const events = page.events.map((event): StepEvent => {
        if (event.type === "exit") return event;
        const { base64, ...source } = event;
        return { ...source, bytes: Buffer.from(base64, "base64") };
      });
      return { part, events, cursor: page.cursor };
    } catch (error) {
      if (!hasCode(error, "not-found")) throw error;
      const message = `it was lost on ${part.place.agent}, with its task or after a long silence`;
      const exit = { type: "exit", reason: "lost", exitCode: null, message } as const;
      const events = [...(this.#running.get(part) ?? [])].map((rank) => ({ ...exit, rank }));
      return { part, events, cursor };
    }
  }

  /** The scheduler lists a task a moment before its executor has it. */
  async #open<Result>(place: Place, call: Call<Result>): Promise<Result> {
    for (let tries = 0; ; tries++) {
      try {
        return await this.#persist(place, call);
      } catch (error) {
        // An executor that is too old for the step would not answer its close either.
        if (hasCode(error, "conflict") && !this.#closed.signal.aborted) {
          for (const known of [this.#places, this.#keepers]) known.delete(place.place);
        }
        if (!hasCode(error, "not-found")) throw error;
        if (!(await this.#mayRun(place))) throw taskEnded(place);
      }
      await this.#pause(tries);
    }
  }

  /** Outlasts a failover or a silent agent. Throws `not-found` once the task is known to be gone. */
  async #persist<Result>(place: Place, call: Call<Result>): Promise<Result> {
    const giveUpAtMs = performance.now() + this.#patienceMs;
    for (let tries = 0; ; tries++) {
      try {
        return await call(this.#at(place.place), this.#closed.signal);
      } catch (error) {
        if (!hasCode(error, "unreachable")) throw error;
        if (!(await this.#mayRun(place))) throw new AllotError("not-found", "its task is gone");
        if (performance.now() > giveUpAtMs) throw error;
      }
      await this.#pause(tries);
    }
  }

  async #mayRun({ place, component, index }: Place): Promise<boolean> {
    try {
      const { places } = await this.#routes.places({ component, task: index }, this.#closed.signal);
      return places.some((one) => one.place === place);
    } catch (error) {
      if (hasCode(error, "unreachable")) return true;
      throw error;
    }
  }
}

type Call<Result> = (part: PartName, signal: AbortSignal) => Promise<Result>;

export interface StepRemains {
  readonly step: string;
  readonly others: readonly string[];
  readonly keepers: readonly string[];
}

/** The keepers go last, so that no sibling starts beside ranks that have yet to be killed. */
export async function closeStep(routes: StepRoutes, remains: StepRemains): Promise<void> {
  const { step, others, keepers } = remains;
  for (const places of [others, keepers]) {
    const signal = AbortSignal.timeout(CLOSE_TIMEOUT_MS);
    setMaxListeners(0, signal);
    await Promise.allSettled(places.map((place) => routes.close({ step, place }, signal)));
  }
}

function hasCode(error: unknown, code: AllotError["code"]): boolean {
  return error instanceof AllotError && error.code === code;
}

function taskEnded({ component, index }: Place): AllotError {
  return new AllotError(
    "conflict",
    `task ${index} of ${component} ended before the step could start`,
  );
}
