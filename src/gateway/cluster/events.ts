/** Passes changes on as server-sent events. A slow reader gets each job's latest state only. */
import { BATCH_ID, GATEWAYS, kindOf, nameOf } from "../../protocol/address.ts";
import { decodeFrame } from "../../protocol/codec.ts";
import type { Job } from "../../protocol/views.ts";
import type { Bus } from "../../runtime/ports.ts";
import type { Caller } from "../access/auth.ts";
import { jobFor } from "./cluster.ts";
import { Wakeup } from "./wakeup.ts";

export const MAX_UNSENT_JOBS = 10_000;

export class EventHub {
  readonly #bus: Bus;
  readonly #listeners = new Set<(jobs: readonly Job[]) => void>();
  #unsubscribe: (() => void) | undefined;

  constructor(bus: Bus) {
    this.#bus = bus;
  }

  async *stream(signal: AbortSignal, caller: Caller): AsyncGenerator<string> {
    const unsent = new Map<string, Job>();
    const wakeup = new Wakeup();
    let overflowed = false;
    const stop = this.#listen((jobs) => {
      for (const job of jobs) unsent.set(job.id, job);
      if (unsent.size > MAX_UNSENT_JOBS) {
        unsent.clear();
        overflowed = true;
      }
      wakeup.wake();
    });
    try {
      yield ": open\n\n";
      for (;;) {
        await wakeup.wait(signal);
        const events = [...unsent.values()].map((job) => event("job", jobFor(caller, job)));
        if (overflowed) events.unshift(event("overflow", {}));
        unsent.clear();
        overflowed = false;
        yield events.join("");
      }
    } finally {
      stop();
    }
  }

  /** The bus is heard only while someone listens, so that an unwatched cluster pays nothing. */
  #listen(listener: (jobs: readonly Job[]) => void): () => void {
    this.#listeners.add(listener);
    this.#unsubscribe ??= this.#bus.subscribe(GATEWAYS, (from, payload) => {
      if (kindOf(from) !== "framework" || nameOf(from) !== BATCH_ID) return;
      const decoded = decodeFrame(payload);
      if (!("frame" in decoded) || decoded.frame.type !== "events") return;
      const jobs = decoded.frame.jobs.filter((job) => typeof job?.id === "string");
      for (const hear of this.#listeners) hear(jobs);
    });
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size > 0) return;
      this.#unsubscribe?.();
      this.#unsubscribe = undefined;
    };
  }
}

function event(name: string, data: unknown): string {
  return `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}
