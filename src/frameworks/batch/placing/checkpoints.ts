/** Coordinates a gang's checkpoint, and tells which stored ones are still needed. */

import { save } from "../../../actors/framework/actions.ts";
import type { Driver } from "../../../actors/framework/driver.ts";
import { attemptOfCheckpoint } from "../../../protocol/checkpoints.ts";
import { ensure } from "../../../protocol/collections.ts";
import { advance } from "../../../statecharts/chart.ts";
import { checkpointChart } from "../../../statecharts/checkpoint.ts";
import { type Component, roundOf } from "../state/component.ts";
import { attemptId, type Job, parseId } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";

/** After news of a gang that is, or was, quiesced. False if it has come apart, and must be killed. */
export function coordinate(driver: Driver, job: Job, at: number, nowMs: number): boolean {
  const round = roundOf(job.components[at] as Component);
  const members = [...job.live].filter(([, { component }]) => component === at);
  round.quiesced = members.filter(([, { phase }]) => phase === "quiesced").length;
  const type = round.quiesced > 0 ? "quiesced" : "resumed";
  if (advance(checkpointChart, round, { type, nowMs }).includes("save")) {
    for (const [attempt] of members) save(driver, attemptId(job, attempt));
  }
  // One that was never told, or could not be dumped, would wait for ever for those that have gone.
  return (
    round.saved === 0 ||
    !members.some(([, { phase }]) => phase === "running" || phase === "suspended")
  );
}

export function siftCheckpoints(table: JobTable, names: readonly string[]): string[] {
  const inForce = new Map<Job, Set<string | undefined>>();
  return names.filter((name) => {
    const [id, attempt] = parseId(attemptOfCheckpoint(name));
    const job = table.jobs.get(id);
    if (job === undefined) return id < table.nextId;
    const needed = ensure(inForce, job, () => {
      const keepers = job.components.flatMap(({ tries, gangEnds }) => [
        ...tries.values(),
        ...gangEnds,
      ]);
      return new Set(keepers.map(({ checkpoint }) => checkpoint));
    });
    return attempt <= job.attempts && !job.live.has(attempt) && !needed.has(name);
  });
}
