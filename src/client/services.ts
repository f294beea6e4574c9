/** The part of the HTTP API for applications' rollouts, and for volumes. */

import { setTimeout as sleep } from "node:timers/promises";
import { hasEnded } from "../api/wire.ts";
import type { UpdatePlan } from "../protocol/rollouts.ts";
import { backOffMs } from "../protocol/time.ts";
import type { Job } from "../protocol/views.ts";
import type { Volume } from "../protocol/volumes.ts";
import { AllotError } from "./errors.ts";
import { newKey } from "./keys.ts";
import { jobPath, segment } from "./paths.ts";
import type { Transport } from "./transport.ts";

const FIRST_POLL_MS = 50;
const MAX_POLL_MS = 500;

export interface RestartChoice {
  component?: string | undefined;
  /** Indices. */
  tasks?: readonly number[] | undefined;
}

export class ServicesApi {
  readonly #transport: Transport;
  readonly #withFilesSent: (jobFile: object) => Promise<object>;

  constructor(transport: Transport, withFilesSent: (jobFile: object) => Promise<object>) {
    this.#withFilesSent = withFilesSent;
    this.#transport = transport;
  }

  /** Rolls the components that `jobFile` changes. This process's PATH or LANG alone changes none. */
  async roll(job: string, jobFile: object): Promise<Job> {
    return this.#transport.json({
      method: "PUT",
      path: jobPath(job),
      query: ownShell(),
      body: await this.#withFilesSent(jobFile),
    });
  }

  async planRoll(job: string, jobFile: object): Promise<UpdatePlan> {
    const path = `${jobPath(job)}/plan`;
    const body = await this.#withFilesSent(jobFile);
    return this.#transport.json({ method: "POST", path, query: ownShell(), body });
  }

  async rollBack(job: string): Promise<Job> {
    const path = `${jobPath(job)}/rollback`;
    return this.#transport.json({ method: "POST", path, key: newKey() });
  }

  async restart(job: string, choice: RestartChoice = {}): Promise<Job> {
    const path = `${jobPath(job)}/restart`;
    return this.#transport.json({ method: "POST", path, body: choice, key: newKey() });
  }

  /** Resolves once the job's rollout has ended, is stuck, or has given way to a later one. */
  async waitForRollout(
    begun: Job,
    {
      timeoutMs = Infinity,
      signal,
    }: { timeoutMs?: number | undefined; signal?: AbortSignal | undefined } = {},
  ): Promise<Job> {
    const deadline = performance.now() + timeoutMs;
    for (let job = begun, polls = 0; ; polls++) {
      const { number, state } = job.rollout ?? {};
      const goesOn = state === "rolling" || state === "rolling-back";
      if (!goesOn || hasEnded(job.state) || number !== begun.rollout?.number) return job;
      const leftMs = deadline - performance.now();
      if (leftMs <= 0) throw new AllotError("timeout", `job ${job.id} is still ${state}`);
      await sleep(Math.min(leftMs, backOffMs(polls, FIRST_POLL_MS, MAX_POLL_MS)), undefined, {
        signal,
      });
      job = await this.#transport.json({ method: "GET", path: jobPath(job.id), signal });
    }
  }

  listVolumes(user?: string): Promise<Volume[]> {
    return this.#transport.json({ method: "GET", path: "/v1/volumes", query: { user } });
  }

  async removeVolume(name: string, user?: string): Promise<{ name: string }> {
    const path = `/v1/volumes/${segment(name)}`;
    return this.#transport.json({ method: "DELETE", path, query: { user } });
  }
}

function ownShell(): object {
  const { PATH, LANG } = process.env;
  return { PATH, LANG };
}
