/** Waits, by asking over the bus, until a cluster can do its work. */
import { setTimeout as sleep } from "node:timers/promises";
import { address, BATCH, LEADER } from "../../protocol/address.ts";
import { NOT_YET_CHECKED } from "../../protocol/census.ts";
import { allPages } from "../../protocol/collections.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { Agent } from "../../protocol/views.ts";
import type { Bus } from "../../runtime/ports.ts";
import { createRequester, type Requester } from "../../runtime/requests.ts";
import { ServiceError } from "../settings/options.ts";
import { newInstance } from "../state/folder.ts";

/** Long journals are replayed within this. */
export const START_TIMEOUT_MS = 60_000;
/** A service that is not listening yet misses a question, so questions start short. */
const FIRST_PATIENCE_MS = 10;
const MAX_PATIENCE_MS = 1000;
const POLL_MS = 3;

const PRESENT: ReadonlySet<string> = new Set(["active", "unhealthy", "draining", "drained"]);

const isPresent = ({ state, reason }: Agent): boolean =>
  PRESENT.has(state) && reason !== NOT_YET_CHECKED;

export class Readiness {
  readonly #requester: Requester;
  readonly #closing = new AbortController();

  constructor(bus: Bus) {
    this.#requester = createRequester(bus, address("gateway", "readiness", newInstance()));
  }

  /** A master leads, and the batch framework takes jobs. */
  async schedulers(): Promise<void> {
    await this.#until("No master took the lead", async (timeoutMs) => {
      return "result" in (await this.#requester.request(LEADER, { type: "status" }, { timeoutMs }));
    });
    await this.#until("The batch framework did not answer", async (timeoutMs) => {
      const request = { type: "listJobs", limit: 1 } as const;
      return "result" in (await this.#requester.request(BATCH, request, { timeoutMs }));
    });
  }

  /** The leader has heard from each of these agents, and of its first health check. */
  async agents(names: readonly string[]): Promise<void> {
    await this.#until(`Not all of ${names.join(", ")} registered`, async (timeoutMs) => {
      const agents = await this.#listAgents(timeoutMs);
      const present = new Set(agents.filter(isPresent).map(({ name }) => name));
      return names.every((name) => present.has(name));
    });
  }

  close(): void {
    this.#closing.abort();
    this.#requester.close();
  }

  #listAgents(timeoutMs: number): Promise<Agent[]> {
    return allPages<Agent>(MAX_PAGE, async (last) => {
      const request = { type: "listAgents", after: last?.name, limit: MAX_PAGE } as const;
      const answer = await this.#requester.request(LEADER, request, { timeoutMs });
      return "result" in answer ? answer.result : [];
    });
  }

  async #until(problem: string, holds: (patienceMs: number) => Promise<boolean>): Promise<void> {
    const startMs = performance.now();
    for (let waitedMs = 0; waitedMs < START_TIMEOUT_MS; waitedMs = performance.now() - startMs) {
      if (await holds(Math.min(MAX_PATIENCE_MS, FIRST_PATIENCE_MS + waitedMs / 10))) return;
      await sleep(POLL_MS + waitedMs / 50, undefined, { signal: this.#closing.signal });
    }
    throw new ServiceError("failed", `${problem} within ${START_TIMEOUT_MS / 1000} s.`);
  }
}

/** Whether `work` settled in time. Its failure is passed on. */
export async function within(timeoutMs: number, work: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, timeoutMs, false);
  });
  try {
    return await Promise.race([work.then(() => true), late]);
  } finally {
    clearTimeout(timer);
  }
}
