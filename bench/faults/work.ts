/** The jobs of a fault run. Each task appends a line to one file as it starts, and as it ends. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../../src/client/api.ts";
import { AllotError } from "../../src/client/errors.ts";
import type { Acknowledged, Recorded } from "./check.ts";

const MAX_SUBMIT_TRIES = 10;

/** One task in 50 fails, and one in 50 leaves a child behind in a session of its own. */
export const SCRIPT = `
note() {
  read -r now _ </proc/uptime
  echo "$ALLOT_JOB_ID $ALLOT_TASK_INDEX $ALLOT_ATTEMPT $ALLOT_AGENT $now $1" >>"$RECORD"
}
note start
[ "$NAP" = 0 ] || sleep "$NAP"
code=0
case $((ALLOT_TASK_INDEX % 50)) in 7) code=3 ;; 9) setsid sleep 3600 & ;; esac
note $code
exit $code`;

/** Naps are in seconds. The longest outlasts the loss of its agent, and returns as a stale attempt. */
const SHAPES = [
  { count: 1, nap: 45, retries: 1, gang: false },
  { count: 4, nap: 1, retries: 2, gang: true },
  { count: 6, nap: 4, retries: 0, gang: false },
  { count: 40, nap: 0.2, retries: 1, gang: false },
  { count: 100, nap: 0, retries: 0, gang: false },
  { count: 99, nap: 0, retries: 2, gang: false },
] as const;

/** One job in so many is large enough to make the batch scheduler take snapshots. */
const JOBS_PER_PADDING = 30;
const PADDING = Object.fromEntries(
  Array.from({ length: 11 }, (_, number) => [`PADDING_${number}`, "x".repeat(100_000)]),
);

/** Submits jobs of `tasks` tasks in all, evenly over `overMs`, each until it is acknowledged. */
export async function submitWork(
  api: Api,
  record: string,
  tasks: number,
  overMs: number,
): Promise<Acknowledged[]> {
  const startMs = performance.now();
  const jobs: Promise<Acknowledged>[] = [];
  for (let given = 0; given < tasks; ) {
    await sleep(Math.max(0, startMs + (overMs * given) / tasks - performance.now()));
    const { retries, gang, ...shape } = SHAPES[jobs.length % SHAPES.length] ?? SHAPES[0];
    const count = Math.min(shape.count, tasks - given);
    const nap = Math.min(shape.nap, Math.ceil((overMs / 1000) * (1 - given / tasks)));
    const name = `work-${jobs.length + 1}`;
    const env = {
      RECORD: record,
      NAP: String(nap),
      ...(jobs.length % JOBS_PER_PADDING === 2 && PADDING),
    };
    const role = `role-${jobs.length % 3}`;
    const file = { name, role, command: SCRIPT, count, retries, gang, env, grace: "1s" };
    const job = submit(api, file).then((id) => ({
      id,
      name,
      tasks: count,
      napSeconds: nap,
      retries,
      gang,
    }));
    // It is awaited below, once all are under way.
    job.catch(() => {});
    jobs.push(job);
    given += count;
  }
  return Promise.all(jobs);
}

/** The name is also the idempotency key, so however often it is sent, there must be one job. */
export async function submit(api: Api, file: { name: string }): Promise<string> {
  for (let tries = 1; ; tries++) {
    try {
      return (await api.submit(file, file.name)).id;
    } catch (error) {
      const isOutage = error instanceof AllotError && error.code === "unreachable";
      if (!isOutage || tries === MAX_SUBMIT_TRIES) throw error;
    }
  }
}

/** Allot's own account of every job. */
export async function recordedJobs(api: Api): Promise<Recorded[]> {
  const jobs: Recorded[] = [];
  for await (const { id, name } of api.listJobs()) {
    const tasks = [];
    for await (const task of api.listTasks(id)) tasks.push(task);
    jobs.push({ id, name, tasks });
  }
  return jobs;
}
