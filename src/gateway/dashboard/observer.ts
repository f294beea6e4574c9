/** What a gateway knows for its dashboards. However many are open, the master is asked as if by one. */
import { setMaxListeners } from "node:events";
import { allPages } from "../../protocol/collections.ts";
import type { Overview } from "../../protocol/overview.ts";
import type { Agent } from "../../protocol/views.ts";
import type { Requester } from "../../runtime/requests.ts";
import { type Cluster, clusterFor } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { Recorder, type RecorderOptions } from "./recorder.ts";

const MIN_FRESH_MS = 250;
/** An answer is kept this many times as long as it took, which bounds its share of the master's time. */
const FRESH_FACTOR = 30;
const MAX_FRESH_MS = 10_000;
/** Small, so that the master schedules between two pages. */
const AGENTS_PER_PAGE = 500;
const MAX_SCHEDULER_SILENCE_MS = 3000;

/** Gives every caller the same answer while it is fresh, and then lets go of it. */
function shared<Answer>(ask: () => Promise<Answer>, maxFreshMs: number): () => Promise<Answer> {
  let answer: Promise<Answer> | undefined;
  const forget = (): void => {
    answer = undefined;
  };
  return () => {
    if (answer) return answer;
    const startMs = performance.now();
    answer = ask();
    answer.then(() => {
      const freshMs = Math.max(MIN_FRESH_MS, FRESH_FACTOR * (performance.now() - startMs));
      setTimeout(forget, Math.min(maxFreshMs, freshMs)).unref();
    }, forget);
    return answer;
  };
}

function listAgents(cluster: Cluster): Promise<Agent[]> {
  return allPages<Agent>(AGENTS_PER_PAGE, (last) =>
    cluster.master({ type: "listAgents", after: last?.name, limit: AGENTS_PER_PAGE }),
  );
}

export class Observer {
  readonly recorder: Recorder;
  readonly overview: () => Promise<Overview>;
  readonly agents: () => Promise<Agent[]>;
  readonly #cluster: Cluster;
  readonly #closed = new AbortController();
  /** Since when a question to the batch scheduler has gone unanswered. */
  #askedAtMs: number | undefined;

  constructor(requester: Requester, options: RecorderOptions) {
    setMaxListeners(0, this.#closed.signal);
    const nobody = { user: "", admin: false, roles: [], token: "" };
    const cluster = clusterFor({ requester, owners: new Map() }, nobody, this.#closed.signal);
    this.#cluster = cluster;
    this.overview = shared(() => cluster.master({ type: "overview" }), 3 * MIN_FRESH_MS);
    this.agents = shared(() => listAgents(cluster), MAX_FRESH_MS);
    this.recorder = new Recorder(options, this.overview);
  }

  /** Answers at once, by how the question that an earlier call began has fared. */
  isSchedulerSilent(): boolean {
    if (this.#askedAtMs !== undefined)
      return performance.now() - this.#askedAtMs > MAX_SCHEDULER_SILENCE_MS;
    void this.#askScheduler();
    return false;
  }

  close(): Promise<void> {
    const saved = this.recorder.close();
    this.#closed.abort();
    return saved;
  }

  async #askScheduler(): Promise<void> {
    this.#askedAtMs = performance.now();
    const isSilence = (error: unknown): boolean =>
      error instanceof HttpError && error.code === "unavailable" && !this.#closed.signal.aborted;
    const ask = () => this.#cluster.batch({ type: "listJobs", limit: 1 });
    for (let isSilent = true; isSilent; ) isSilent = await ask().then(() => false, isSilence);
    this.#askedAtMs = undefined;
  }
}
