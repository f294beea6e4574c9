/** From "this command, in these tasks" to a running step, for `allot exec` and the library. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Place, Places } from "../api/steps.ts";
import { hasEnded, type TerminalSize } from "../api/wire.ts";
import { append } from "../protocol/collections.ts";
import { MAX_RANKS_PER_TASK } from "../protocol/step-limits.ts";
import type { Rank } from "../protocol/steps.ts";
import { backOffMs } from "../protocol/time.ts";
import type { Job } from "../protocol/views.ts";
import type { Api } from "./api.ts";
import { AllotError } from "./errors.ts";
import type { Step, StepPart } from "./step.ts";

/** A job that was submitted just now is given this long to start. */
const START_WAIT_MS = 2000;
const MAX_PAUSE_MS = 200;

/** The library's `ExecOptions` describes the fields of both. */
export interface TaskChoice {
  component?: string | undefined;
  task?: number | undefined;
  all?: boolean | undefined;
}

export interface RankSettings {
  ranks?: number | undefined;
  cpus?: number | undefined;
  gpus?: number | undefined;
  env?: Readonly<Record<string, string>> | undefined;
  cwd?: string | undefined;
}

export interface ExecRequest extends RankSettings {
  readonly command: readonly string[];
  /** Without it, the ranks read nothing. */
  readonly stdin?: { terminal?: TerminalSize | undefined } | undefined;
}

export async function chooseTasks(api: Api, name: string, choice: TaskChoice): Promise<Places> {
  const { component, task, all } = choice;
  if (all && task !== undefined)
    throw new AllotError("invalid", "choose one task or all, not both");
  const untilMs = performance.now() + START_WAIT_MS;
  for (let tries = 0, id = name; ; tries++) {
    const { job, places } = await api.steps(id).places({ component, task });
    if (component !== undefined && !job.components.some((one) => one.name === component)) {
      throw new AllotError(
        "not-found",
        `job ${job.id} has no component ${JSON.stringify(component)}`,
      );
    }
    const [first] = places;
    if (first === undefined) {
      if (job.counts.pending === 0 || performance.now() > untilMs) throw noneRuns(job, choice);
      id = job.id;
      await sleep(backOffMs(tries, 5, MAX_PAUSE_MS));
      continue;
    }
    if (all) return { job, places };
    const isOneComponent = places.every((one) => one.component === first.component);
    if (places.length === 1 || (isOneComponent && componentOf(job, first).gang)) {
      return { job, places: [first] };
    }
    const cure = isOneComponent ? "a task" : "a component";
    throw new AllotError(
      "invalid",
      `job ${job.id} runs ${places.length} such tasks: choose ${cure}, or all`,
    );
  }
}

function noneRuns(job: Job, { component, task }: TaskChoice): AllotError {
  if (hasEnded(job.state)) return new AllotError("conflict", `job ${job.id} has ended`);
  const which = `${task === undefined ? "" : ` ${task}`}${component === undefined ? "" : ` in ${component}`}`;
  return new AllotError("conflict", `job ${job.id} has no running task${which}`);
}

function componentOf(job: Job, place: Place): Job["components"][number] {
  return job.components.find(({ name }) => name === place.component) as Job["components"][number];
}

/** Resolves with the task of each rank. They are numbered in the order of `places`. */
export async function startExec(
  api: Api,
  step: Step,
  chosen: Places,
  request: ExecRequest,
): Promise<Place[]> {
  const { command, cwd, stdin, cpus, gpus, ranks: perTask = 1 } = request;
  if (!Number.isInteger(perTask) || perTask < 1 || perTask > MAX_RANKS_PER_TASK) {
    throw new AllotError(
      "invalid",
      `ranks: must be a whole number from 1 to ${MAX_RANKS_PER_TASK}`,
    );
  }
  const isShare = cpus !== undefined || gpus !== undefined;
  const gpusOf = isShare ? await claimShares(api, step, chosen, request) : undefined;
  const env = {
    ...(cpus !== undefined && { OMP_NUM_THREADS: `${Math.ceil(cpus)}`, ALLOT_CPUS: `${cpus}` }),
    ...request.env,
    ALLOT_RANKS: `${chosen.places.length * perTask}`,
  };
  const parts = chosen.places.map((place, at): StepPart => {
    const ranks = Array.from({ length: perTask }, (_, local): Rank => {
      const rank = at * perTask + local;
      const own = gpusOf?.get(place.place)?.slice(local * (gpus ?? 0), (local + 1) * (gpus ?? 0));
      const variables = { ALLOT_RANK: `${rank}`, ALLOT_LOCAL_RANK: `${local}` };
      return { rank, env: variables, stdin, gpus: gpus === undefined ? undefined : own };
    });
    return { place, command: [...command], env, cwd, ranks, killsLeftovers: isShare };
  });
  await step.start(parts);
  return parts.flatMap(({ place, ranks }) => ranks.map(() => place));
}

/** A gang's first task keeps count for it, and any other task for itself. Gives GPUs by place. */
async function claimShares(
  api: Api,
  step: Step,
  { job, places }: Places,
  { cpus = 0, gpus = 0, ranks = 1 }: RankSettings,
): Promise<Map<string, number[]>> {
  const groups = new Map<string, Place[]>();
  for (const place of places) {
    append(groups, componentOf(job, place).gang ? `gang ${place.component}` : place.place, place);
  }
  const granted = new Map<string, number[]>();
  // In the same order for every step, so that no two can each hold what the other waits for.
  for (const members of groups.values()) {
    const [first] = members as [Place];
    const { gang } = componentOf(job, first);
    const { component } = first;
    const keeper = gang ? (await api.steps(job.id).places({ component })).places[0] : first;
    const sizes = members.map(async (one) => ({ place: one.place, ...(await step.sizeOf(one)) }));
    const { grants } = await step.claim(keeper ?? first, {
      wants: members.map(({ place }) => ({ place, cpus: cpus * ranks, gpus: gpus * ranks })),
      among: await Promise.all(sizes),
    });
    for (const grant of grants) granted.set(grant.place, grant.gpus);
  }
  return granted;
}
