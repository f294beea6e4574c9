/** Holds what tasks wrote of their own execution against what allot acknowledged and recorded. */
import { isDeepStrictEqual } from "node:util";
import type { Task } from "../../src/protocol/views.ts";

/** An attempt's end may wait this long to be reported, and be lost by a later hazard. */
const REPORT_SECONDS = 30;

export interface Acknowledged {
  readonly id: string;
  readonly name: string;
  readonly tasks: number;
  readonly napSeconds: number;
  readonly retries: number;
  readonly gang: boolean;
}

export type Outcome = Pick<Task, "index" | "state" | "attempts" | "exitCode" | "reason" | "agent">;

export interface Recorded {
  readonly id: string;
  readonly name: string;
  readonly tasks: readonly Outcome[];
}

/** A fault that may cost an agent its tasks. Times are the machine's uptime. */
export interface Hazard {
  readonly agent: string;
  readonly fromSeconds: number;
  readonly toSeconds: number;
}

export interface Evidence {
  readonly acknowledged: readonly Acknowledged[];
  readonly recorded: readonly Recorded[];
  /** The batch jobs again, from a scheduler that has just started from a snapshot. */
  readonly recovered: readonly Recorded[];
  /** Lines of `JOB INDEX ATTEMPT AGENT UPTIME WHAT`, the last being `start` or an exit code. */
  readonly record: string;
  readonly hazards: readonly Hazard[];
  /** Some agent could not start tasks, and an attempt that fails to start spends no retry. */
  readonly mayHaveMoved?: boolean;
  /** Processes that outlived all work. */
  readonly strays: readonly string[];
  readonly crashes: readonly string[];
}

export interface Violation {
  readonly kind:
    | "job-lost"
    | "job-repeated"
    | "unfinished"
    | "started-twice"
    | "two-copies"
    | "unknown-attempt"
    | "outcome-differs"
    | "needless-retry"
    | "disturbed"
    | "dead-but-running"
    | "wrong-count"
    | "recovery-differs"
    | "hog-not-stopped"
    | "left-over"
    | "crashed";
  readonly detail: string;
}

interface Run {
  readonly attempt: number;
  readonly agent: string;
  starts: number;
  readonly startSeconds: number;
  lastSeconds: number;
  exitCode?: number;
}

/** By `JOB/INDEX`. */
function parse(record: string): Map<string, Run[]> {
  const tasks = new Map<string, Run[]>();
  for (const line of record.split("\n").filter(Boolean)) {
    const fields = /^(\w+) (\d+) (\d+) (\S+) ([\d.]+) (start|\d+)$/.exec(line);
    if (!fields) throw new Error(`A task wrote a line that makes no sense: ${line}`);
    const [, job, index, attempt, agent = "", time, what] = fields;
    const runs = tasks.get(`${job}/${index}`) ?? [];
    tasks.set(`${job}/${index}`, runs);
    let run = runs.find((known) => known.attempt === Number(attempt));
    if (!run) {
      run = {
        attempt: Number(attempt),
        agent,
        starts: 0,
        startSeconds: Number(time),
        lastSeconds: 0,
      };
      runs.push(run);
    }
    run.lastSeconds = Number(time);
    if (what === "start") run.starts += 1;
    else run.exitCode = Number(what);
  }
  return tasks;
}

export function check(evidence: Evidence): { violations: Violation[]; attemptsStarted: number } {
  const { acknowledged, recorded } = evidence;
  const runs = parse(evidence.record);
  const attemptsStarted = [...runs.values()].flat().length;
  const violations: Violation[] = [];
  for (const job of acknowledged) {
    const namesakes = recorded.filter(({ name }) => name === job.name);
    const tasks = namesakes.find(({ id }) => id === job.id)?.tasks ?? [];
    const indices = new Set(tasks.map(({ index }) => index));
    if (tasks.length !== job.tasks || indices.size !== job.tasks) {
      const detail = `job ${job.id} has ${indices.size} of its ${job.tasks} tasks on record`;
      violations.push({ kind: "job-lost", detail });
    }
    if (namesakes.length > 1) {
      const detail = `${job.name} became jobs ${namesakes.map(({ id }) => id).join(", ")}`;
      violations.push({ kind: "job-repeated", detail });
    }
    for (const task of tasks) {
      const key = `${job.id}/${task.index}`;
      const own = runs.get(key) ?? [];
      runs.delete(key);
      const { state, reason, exitCode, attempts, agent } = task;
      const account = JSON.stringify({ state, reason, exitCode, attempts, agent });
      const detail = `task ${key}: allot has ${account}, and it wrote ${JSON.stringify(own)}`;
      for (const kind of judge(job, task, own, evidence)) violations.push({ kind, detail });
    }
  }
  for (const key of runs.keys()) {
    violations.push({ kind: "unknown-attempt", detail: `task ${key} ran, and is not on record` });
  }
  for (const job of recorded.filter(({ id }) => /^\d+$/.test(id))) {
    const again = evidence.recovered.find(({ id }) => id === job.id);
    if (isDeepStrictEqual(job, again)) continue;
    const detail = `job ${job.id} ${again ? "has changed" : "is gone"} with a restart`;
    violations.push({ kind: "recovery-differs", detail });
  }
  for (const detail of evidence.strays) violations.push({ kind: "left-over", detail });
  for (const detail of evidence.crashes) violations.push({ kind: "crashed", detail });
  return { violations, attemptsStarted };
}

function* judge(
  job: Acknowledged,
  task: Outcome,
  runs: readonly Run[],
  { hazards, mayHaveMoved }: Evidence,
): Generator<Violation["kind"]> {
  if (runs.some(({ starts }) => starts > 1)) yield "started-twice";
  if (["pending", "running", "suspended"].includes(task.state)) return yield "unfinished";
  if (runs.some(({ attempt }) => attempt > task.attempts)) yield "unknown-attempt";
  const last = runs.find(({ attempt }) => attempt === task.attempts);
  // One that fails by itself while its disk is full is told of that, and keeps its code.
  const metFullDisk = task.reason === "out-of-disk" && last?.exitCode !== undefined;
  const hasExited = task.state === "succeeded" || task.reason === "exit" || metFullDisk;
  const agrees =
    last?.exitCode === task.exitCode &&
    last?.agent === task.agent &&
    (task.state === "succeeded") === (task.exitCode === 0);
  if (hasExited && !agrees) yield "outcome-differs";
  // A gang's members end and run again for each other's sake.
  if (job.gang) return;
  if (!hasExited && task.state !== "lost") yield "outcome-differs";
  if ((mayHaveMoved ? runs.length : task.attempts) > job.retries + 1) yield "needless-retry";
  const isGivenUp = (run: Run): boolean => (run === last ? !hasExited : !run.exitCode);
  const isExplained = (run: Run): boolean =>
    hazards.some(
      ({ agent, fromSeconds, toSeconds }) =>
        agent === run.agent &&
        toSeconds >= run.startSeconds &&
        fromSeconds <=
          Math.max(run.lastSeconds, run.startSeconds + job.napSeconds) + REPORT_SECONDS,
    );
  if (runs.some((run) => isGivenUp(run) && !isExplained(run))) yield "disturbed";
}
