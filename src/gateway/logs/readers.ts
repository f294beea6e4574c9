/** Finds the attempt that reads a job's input, and remembers it, so that a keystroke is one hop. */

import { hasEnded } from "../../api/wire.ts";
import { BATCH_ID } from "../../protocol/address.ts";
import { keepNewest } from "../../protocol/collections.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { AttemptPage, Job } from "../../protocol/views.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";

const MAX_REMEMBERED = 10_000;
const FRESH_MS = 1000;
const START_WAIT_MS = 5000;

interface Reader {
  readonly framework: string;
  readonly task: string;
  readonly attempt: number;
  readonly agentId: string;
}

type About = { user: string; job: string };

/** Of a gang, only the first task can have input. */
function hasOneReader({ components: [only, second] }: Job): boolean {
  return second === undefined && (only?.tasks === 1 || only?.gang === true);
}

export class Readers {
  readonly #known = new Map<string, { reader: Reader; checkedAtMs: number }>();

  /** Waits a while for the job to start. Undefined if it has not. */
  async find(cluster: Cluster, about: About): Promise<Reader | undefined> {
    const known = this.#known.get(about.job);
    if (known) {
      if (performance.now() - known.checkedAtMs > FRESH_MS) {
        known.checkedAtMs = performance.now();
        // Not waited for: typing goes on while the batch framework fails over.
        this.#list(cluster, about).catch(() => {});
      }
      return known.reader;
    }
    let page = await this.#list(cluster, about);
    if (page.running.length === 0 && !hasEnded(page.job.state)) {
      page = await this.#list(cluster, about, page);
    }
    const { id, state } = page.job;
    if (!hasOneReader(page.job)) {
      throw new HttpError("invalid", `job ${id} has several tasks, and so takes no input`);
    }
    if (hasEnded(state)) throw new HttpError("conflict", `job ${id} has ended`);
    return this.#known.get(id)?.reader;
  }

  /** With an earlier page, waits for a change. */
  async #list(cluster: Cluster, about: About, earlier?: AttemptPage): Promise<AttemptPage> {
    const since = earlier
      ? { cursor: earlier.cursor, version: earlier.version, waitMs: START_WAIT_MS }
      : { cursor: 0 };
    const page = await cluster.batch({ type: "listAttempts", ...about, ...since, limit: MAX_PAGE });
    const { job, framework = BATCH_ID } = page;
    const running = page.running.find(({ index }) => !job.components[0]?.gang || index === 0);
    this.#known.delete(job.id);
    if (!running || !hasOneReader(job)) return page;
    const reader = {
      framework,
      task: running.id,
      attempt: running.attempt,
      agentId: running.agentId,
    };
    this.#known.set(job.id, { reader, checkedAtMs: performance.now() });
    keepNewest(this.#known, MAX_REMEMBERED);
    return page;
  }
}
