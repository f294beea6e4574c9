/** Runs a trace's jobs through the real actors, on a bus and a disk that take no time. */
import type { LinkTiming, Policy } from "../../actors/settings.ts";
import { parseJob } from "../../job-file/job.ts";
import { type ClusterOptions, type SimulatedCluster, simulatedCluster } from "../cluster.ts";
import type { Run } from "../events.ts";
import type { Trace, TraceJob } from "./trace.ts";

const NEVER = Number.POSITIVE_INFINITY;
/** With no heartbeats, months of idle time cost nothing. Only a first call is ever repeated. */
export const SILENT_LINK: LinkTiming = { heartbeatMs: NEVER, ackDelayMs: 0, resendMs: 1000 };
const PROGRESS_EVERY_JOBS = 250;

export const FRICTIONLESS: ClusterOptions = {
  latencyMs: [0, 0],
  storeLatencyMs: [0, 0],
  snapshotChance: 0,
  encodeFrames: false,
  // So that all ends and arrivals of an instant are known when the master schedules.
  mastersStepLast: true,
  agentLink: SILENT_LINK,
  frameworkLink: SILENT_LINK,
  settings: {
    link: SILENT_LINK,
    announceMs: NEVER,
    agentSilenceMs: NEVER,
    agentLostAfterMs: NEVER,
    frameworkSilenceMs: NEVER,
  },
};

export interface ScheduleOptions extends Pick<Trace, "isSlurm"> {
  readonly procs: number;
  readonly policy: Policy;
  /** Each job is a gang of 1-CPU tasks on 1-CPU agents, rather than one task on one agent. */
  readonly gangs?: boolean | undefined;
  /** Counts jobs that have ended. */
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

/** On the trace's own clock, as the hosts saw it. */
export interface Scheduled {
  readonly submitMs: number;
  readonly size: number;
  startMs: number;
  endMs: number;
  /** When it was frozen and thawed, in turn, if it ever was. */
  pausesMs?: number[] | undefined;
}

/** `jobs` are in order of submission, and so is the result. */
export function schedule(jobs: readonly TraceJob[], options: ScheduleOptions): Scheduled[] {
  const { gangs = false, onProgress } = options;
  const cluster = frictionlessCluster(options);
  const originMs = cluster.nowMs - (jobs[0]?.submitMs ?? 0);
  const scheduled: Scheduled[] = jobs.map(({ submitMs, size }) => ({
    submitMs,
    size,
    startMs: 0,
    endMs: 0,
  }));
  const tasksLeft = jobs.map(({ size }) => (gangs ? size : 1));
  let done = 0;

  const onGone = (run: Run): void => {
    const position = Number(run.process.command[2]);
    const job = scheduled[position];
    if (!job) return;
    job.startMs = run.startedAtMs - originMs;
    job.endMs = cluster.nowMs - originMs;
    if (run.pausesMs) job.pausesMs = run.pausesMs.map((atMs) => atMs - originMs);
    tasksLeft[position] = (tasksLeft[position] ?? 0) - 1;
    if (tasksLeft[position] !== 0) return;
    if (++done % PROGRESS_EVERY_JOBS === 0 || done === jobs.length) onProgress?.(done, jobs.length);
    // Each has been read above, and a long trace has millions.
    cluster.runs.length = 0;
  };
  cluster.observe((event) => event.type === "runGone" && onGone(event.run));

  const submitFrom = (position: number): void => {
    const job = jobs[position];
    if (!job) return;
    cluster.agenda.at(originMs + job.submitMs, () => {
      submit(cluster, job, position, options);
      submitFrom(position + 1);
    });
  };
  submitFrom(0);

  // Even one at a time, they would all have ended by then.
  const limitMs = jobs.reduce((sum, job) => sum + job.estimateMs, jobs.at(-1)?.submitMs ?? 0);
  if (cluster.tryUntil(() => done === jobs.length, limitMs)) return scheduled;
  throw new Error(`the replay stopped with ${jobs.length - done} of ${jobs.length} jobs not run`);
}

function frictionlessCluster({ procs, policy, gangs }: ScheduleOptions): SimulatedCluster {
  return simulatedCluster({
    ...FRICTIONLESS,
    agents: Array.from({ length: gangs ? procs : 1 }, () => ({
      resources: { cpus: gangs ? 1 : procs },
    })),
    settings: { ...FRICTIONLESS.settings, policy },
  });
}

function submit(
  cluster: SimulatedCluster,
  job: TraceJob,
  position: number,
  { gangs, isSlurm }: ScheduleOptions,
): void {
  const spec = parseJob({
    role: "replay",
    // A simulated `sleep` reads one argument. The other tells which job a task belongs to.
    command: ["sleep", job.runMs / 1000, position],
    timeLimit: `${job.estimateMs}ms`,
    grace: 0,
    // Nothing preempts in a replay, so this only keeps it from borrowing.
    ...(isSlurm && { onPreempt: "requeue" }),
    ...(gangs ? { gang: true, count: job.size } : { cpus: job.size }),
  });
  cluster.client.send({ type: "submit", user: job.user, key: `${position}`, spec }, (answer) => {
    if ("result" in answer) return;
    throw new Error(`job ${position + 1} of the trace was refused: ${answer.refusal.message}`);
  });
}
