/** A user who submits each short job as the last one ends, so that many are proposed. */
import { hasEnded } from "../../../src/api/wire.ts";
import { parseJob } from "../../../src/job-file/job.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import type { Job } from "../../../src/protocol/views.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS } from "../users.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

const USER = "looper";
const WAIT_MS = 500;
const MAX_PAUSE_MS = 600;

export class Sequence implements Workload {
  readonly #setting: Setting;
  readonly #endMs: number;
  readonly #started = new Set<string>();
  /** The outcomes that its submissions were answered with, by job. */
  readonly #told = new Map<string, Job["state"]>();

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#endMs = setting.cluster.nowMs + STORM_MS;
    setting.users.after(0, () => this.#submit(1));
  }

  planOf({ command, sharedEnv }: ProcessSpec): PlannedTask | undefined {
    if (command[0] !== "looped") return undefined;
    const { conducts } = this.#setting;
    return {
      role: USER,
      maySuspend: true,
      conduct: () => ({ runMs: conducts.int(1, 60), exit: { reason: "exit", exitCode: 0 } }),
      started: () => this.#started.add(sharedEnv.ALLOT_JOB_ID ?? ""),
    };
  }

  finish(): void {
    this.#setting.users.expect("work-finishes", MAX_FINISH_MS, () =>
      this.#list().flatMap(({ id, endedAt }) => (endedAt ? [] : `looped job ${id} goes on`)),
    );
  }

  judge(): void {
    const { checker } = this.#setting;
    const jobs = new Map(this.#list().map((job) => [job.id, job]));
    for (const { id, state, reason } of jobs.values()) {
      if (reason === "storage-full" && this.#started.has(id))
        checker.fail("no-extra-runs", `job ${id} was refused, and has run`);
      if (state === "succeeded" && !this.#started.has(id))
        checker.fail("outcome-is-true", `job ${id} succeeded, and never started`);
    }
    for (const [id, state] of this.#told) {
      if (jobs.get(id)?.state !== state)
        checker.fail("job-remembered", `job ${id} was ${state}, and is ${jobs.get(id)?.state}`);
    }
  }

  #list(): Job[] {
    return this.#setting.cluster.request({ type: "listJobs", ofUser: USER, limit: MAX_PAGE });
  }

  #submit(number: number): void {
    const { cluster, users, random } = this.#setting;
    if (cluster.nowMs >= this.#endMs) return;
    const key = `looped-${number}`;
    const spec = parseJob({ command: ["looped"], name: key, cpus: 0.5 });
    users.send({ type: "submit", user: USER, key, spec, waitMs: WAIT_MS }, ({ id, job }) => {
      if (job && hasEnded(job.state)) this.#told.set(id, job.state);
      users.after(random.int(0, MAX_PAUSE_MS), () => this.#submit(number + 1));
    });
  }
}
