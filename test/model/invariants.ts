/** Each check throws a Violation. Those of a master's own books are in facts.ts. */

import { attemptId } from "../../src/frameworks/batch/state/job.ts";
import { isScheduled } from "../../src/frameworks/batch/state/schedules.ts";
import { restoreTable, type StoredRecords } from "../../src/frameworks/batch/stored/snapshot.ts";
import type { Address } from "../../src/protocol/address.ts";
import { APPS_ID, BATCH_ID } from "../../src/protocol/address.ts";
import { CHECKPOINTED } from "../../src/protocol/process.ts";
import { add, describe, fits, NONE } from "../../src/protocol/resources.ts";
import { keptWhileSuspended, keyOf, type Update } from "../../src/protocol/slot.ts";
import type { Life } from "./lives.ts";
import { BATCH_DISK, type Model } from "./model.ts";
import type { Move } from "./move.ts";
import { Violation } from "./scenario.ts";
import { type Disk, type Run, recordsOf, type World } from "./world.ts";

export function checkLeader(move: Move, epoch: number, master: Address): void {
  const { world, model } = move;
  const leader = world.leaders.value[epoch];
  if (leader === master) return;
  if (leader !== undefined)
    throw new Violation("one leader per epoch", `${leader} and ${master} both lead epoch ${epoch}`);
  world.leaders = model.pool.of({ ...world.leaders.value, [epoch]: master });
  const inOffice = world.lives.filter((life) => life?.epoch !== undefined);
  move.see(inOffice.length > 1 ? "two masters in office" : "elected", master);
}

export function checkEpoch({ calls }: Life, next: Life): void {
  if (calls === undefined || next.calls.epoch >= calls.epoch) return;
  const message = `${next.actor.address} goes from epoch ${calls.epoch} to ${next.calls.epoch}`;
  throw new Violation("nobody goes back to an older leader", message);
}

/** A task that is told to stop is not kept frozen, so it shares its suspended slot's CPUs. */
export function checkMachine({ model, world }: Move, machine: number, runs: readonly Run[]): void {
  const { name, resources, executor } = model.machines[machine];
  const isExcused = ({ state, signal, slot }: Run): boolean =>
    state === "frozen" || (!!signal && world.lives[executor].suspended.includes(slot));
  const used = runs
    .map((run) => (isExcused(run) ? keptWhileSuspended(run.resources) : run.resources))
    .reduce((sum, part) => add(sum, part), NONE);
  if (fits(used, resources)) return;
  const message = `${name} runs ${describe(used)}, but has ${describe(resources)}`;
  throw new Violation("no resource is lent twice", message);
}

export function checkStart({ world, model }: Move, run: Run): void {
  const [runs, outcomes] = [world.runs.value, world.outcomes.value];
  const key = keyOf(run.framework, run.task);
  if (key in runs) throw new Violation("an attempt starts at most once", `${key} started twice`);
  // One that was given up for lost may still start, and is then killed.
  if (outcomes[key]?.state === "lost") return;
  if (key in outcomes) throw untrue(`${key} started after it was ${outcomes[key].state}`);
  for (const [otherKey, other] of Object.entries(runs)) {
    if (other.framework !== run.framework || other.of !== run.of) continue;
    const outcome = outcomes[otherKey]?.state;
    if (outcome === undefined && model.scenario.mayOverlap) continue;
    const isUpdated = `${other.command}` !== `${run.command}`;
    if (outcome === undefined || (outcome === "succeeded" && !run.isGang && !isUpdated))
      throw untrue(`${run.of} started again, with ${otherKey} ${outcome ?? "not yet ended"}`);
  }
}

function peersOf({ world }: Move, run: Run): Run[] {
  return Object.values(world.runs.value).filter(
    (other) => run.gang && other.gang === run.gang && other.task !== run.task,
  );
}

/** No member saves while another still works. */
export function checkQuiesced(move: Move, run: Run): void {
  const working = peersOf(move, run).find(({ state, signal }) => state === "running" && !signal);
  if (working !== undefined)
    throw inconsistent(`${run.task} is told to save while ${working.task} runs`);
}

/** All members go on from what they saved in one earlier attempt, or none does. */
export function checkGeneration(move: Move, run: Run): void {
  if (run.gang === undefined) return;
  const saverOf = ({ from }: Run): Run | undefined => move.world.runs.value[from];
  const saver = saverOf(run);
  if (run.from !== undefined && (saver?.exitCode !== CHECKPOINTED || saver.of !== run.of)) {
    throw inconsistent(`${run.task} goes on from ${run.from}, which it did not save`);
  }
  const odd = peersOf(move, run).find((peer) => saverOf(peer)?.gang !== saver?.gang);
  if (odd !== undefined)
    throw inconsistent(`${run.task} and ${odd.task} go on from different generations`);
  if (!run.gang.endsWith(" 1"))
    move.see(saver ? "resumed from a checkpoint" : "started afresh", run.task);
}

function inconsistent(message: string): Violation {
  return new Violation("a gang's checkpoint is consistent", message);
}

/** An outcome counts once it is in the batch framework's journal. */
export function recordOutcomes(move: Move, stored: readonly unknown[]): void {
  const { world, model } = move;
  for (const record of (stored as StoredRecords[]).flatMap(({ records }) => records)) {
    if (record.type !== "ended") continue;
    const { state, reason } = record.ended;
    const { spec } = model.requests.filter(({ type }) => type === "submit")[record.job - 1] ?? {};
    const key = keyOf(
      spec?.type ? APPS_ID : BATCH_ID,
      attemptId({ id: record.job }, record.attempt),
    );
    move.see(`${state} (${reason})`, key);
    const before = world.outcomes.value[key];
    if (before !== undefined) throw untrue(`${key} was ${before.state}, and is now ${state}`);
    const problem = findUntruth(record.ended, world.runs.value[key], model.scenario.mayLose);
    if (problem !== undefined) throw untrue(`${key} is stored as ${state}, but ${problem}`);
    world.outcomes = model.pool.of({ ...world.outcomes.value, [key]: { state } });
  }
}

function findUntruth(ended: Omit<Update, "task">, run: Run | undefined, mayLose = false) {
  const { state, reason, startedAt, exitCode } = ended;
  if (state === "lost") return mayLose ? undefined : "nothing happened that could lose it";
  const saysUnstarted = state === "dropped" || startedAt === undefined || reason === "not-found";
  if (saysUnstarted) return run && "it had started";
  if (run === undefined) return "it never started";
  if (run.state !== "ended") return "it still runs";
  if (exitCode !== run.exitCode) return `it exited with ${run.exitCode}, not ${exitCode}`;
  if (state === "succeeded" && exitCode !== 0) return `it exited with ${exitCode}`;
  if (state === "failed" && exitCode === 0 && !run.signal) return "it exited with 0";
  return undefined;
}

function untrue(message: string): Violation {
  return new Violation("one true outcome per task", message);
}

/** Why this world would be a bad one to end in, if it would. */
export function findUnfinished(model: Model, world: World): Violation["invariant"] | undefined {
  if (workLeft(model, world).length > 0) return "all work can finish";
  return holdings(model, world).length > 0 ? "nothing is held once all is quiet" : undefined;
}

function readJobs({ snapshot, records }: Disk) {
  try {
    const table = restoreTable(...structuredClone([snapshot?.value ?? null, recordsOf(records)]));
    const asked = [...table.jobs.values(), ...table.finished.values()].filter(
      (job) => !isScheduled(job),
    );
    return { live: [...table.jobs.keys()], known: asked.length };
  } catch (error) {
    throw new Violation("no actor fails", `no successor could read the journal: ${error}`);
  }
}

export function workLeft(model: Model, world: World): string[] {
  const disk = world.disks[BATCH_DISK];
  const { live, known } = model.memo("jobs", disk, () => readJobs(disk.value));
  const submitted = model.requests.filter(({ type }) => type === "submit").length;
  const jobs = live.map((id) => `job ${id} has not ended`);
  // One that finds the disk full is stored as withdrawn, and may be submitted again.
  if (known < submitted - world.refused || (known > submitted && !model.scenario.fill))
    jobs.push(`${known} jobs of ${submitted} are stored`);
  return [
    ...(world.answered < model.requests.length ? ["a request has no answer"] : []),
    ...jobs,
    ...model.services.flatMap(({ name }, at) =>
      world.lives[at]?.hasWork ? `${name} has work` : [],
    ),
  ];
}

export function holdings(model: Model, world: World): string[] {
  const deposed = world.lives.filter((life) => life?.epoch < world.lease.value.revision);
  return [
    ...deposed.map(({ actor }) => `${actor.address} holds an office that has passed to another`),
    ...model.services.flatMap(
      ({ name }, at) => world.lives[at]?.holds.map((what) => `${name} holds ${what}`) ?? [],
    ),
    ...Object.entries(world.runs.value).flatMap(([key, { state }]) =>
      state === "ended" ? [] : `${key} is ${state}`,
    ),
  ];
}
