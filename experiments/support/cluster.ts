/** A simulated cluster for experiments, which tells when and where each job ran. */
import { type JobFile, parseJob } from "../../src/job-file/job.ts";
import { taskCount } from "../../src/protocol/job-spec.ts";
import { type ClusterOptions, SimulatedCluster } from "../../src/simulator/cluster.ts";
import type { Run } from "../../src/simulator/events.ts";
import { FRICTIONLESS } from "../../src/simulator/replay/schedule.ts";
import { greatest, sum } from "./statistics.ts";

/** In virtual time. An experiment that takes longer has gone wrong. */
export const MAX_EXPERIMENT_MS = 365 * 86_400_000;

export interface Submitted {
  readonly atMs: number;
  /** As the hosts saw them, in order of start. */
  readonly runs: Run[];
  tasksLeft: number;
}

/** Messages and writes take no time, so that what is measured is the policy. */
export class IdealCluster extends SimulatedCluster {
  readonly #jobs: Submitted[] = [];

  /** It is ready to run a task. */
  constructor(options: ClusterOptions) {
    const settings = { ...FRICTIONLESS.settings, seed: options.seed ?? 1, ...options.settings };
    super({ ...FRICTIONLESS, ...options, settings });
    this.observe((event) => {
      if (event.type !== "runStarted" && event.type !== "runGone") return;
      const job = this.#jobs[Number(event.run.process.sharedEnv.POSITION)];
      if (job === undefined) return;
      if (event.type === "runStarted") job.runs.push(event.run);
      else job.tasksLeft -= 1;
    });
    this.runUntilReady();
  }

  setWeight(role: string, weight: number): void {
    this.request({ type: "setRole", name: role, change: { weight } });
  }

  /** Runs nothing: the result fills in as time passes. */
  submitIn(delayMs: number, file: JobFile): Submitted {
    const key = `${this.#jobs.length}`;
    const parsed = parseJob(file);
    const components = parsed.components.map((part) => ({ ...part, env: { POSITION: key } }));
    const spec = { ...parsed, components };
    const tasksLeft = sum(components.map(taskCount));
    const job = { atMs: this.nowMs + Math.round(delayMs), runs: [], tasksLeft };
    this.#jobs.push(job);
    this.agenda.at(job.atMs, () => {
      this.client.send({ type: "submit", user: "user", key, spec }, (answer) => {
        if ("refusal" in answer) throw new Error(`a job was refused: ${answer.refusal.message}`);
      });
    });
    return job;
  }

  finish(jobs: readonly Submitted[]): void {
    for (const job of jobs) this.runUntil(() => job.tasksLeft === 0, MAX_EXPERIMENT_MS);
  }
}

export function sleepFor(durationMs: number): string[] {
  return ["sleep", `${durationMs / 1000}`];
}

/** Infinity while it runs. */
export function endMsOf(run: Run): number {
  return run.goneAtMs ?? Infinity;
}

/** From its submission to the start of its first task. */
export function waitMsOf({ atMs, runs }: Submitted): number {
  return (runs[0]?.startedAtMs ?? Infinity) - atMs;
}

/** From its submission to the end of its last task. */
export function completionMsOf({ atMs, runs }: Submitted): number {
  return greatest(runs.map(endMsOf)) - atMs;
}

/** How much of the resource the runs held on average, between two times, in thousandths. */
export function meanUse(runs: readonly Run[], name: string, fromMs: number, toMs: number): number {
  const heldMs = (run: Run): number =>
    Math.max(0, Math.min(endMsOf(run), toMs) - Math.max(run.startedAtMs, fromMs));
  return sum(runs.map((run) => (run.process.resources[name] ?? 0) * heldMs(run))) / (toMs - fromMs);
}
