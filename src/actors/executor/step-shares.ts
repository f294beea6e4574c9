/** Fits a step's claim into what its siblings have left of a gang's tasks. */
import type { Claim, Grant } from "../../protocol/steps.ts";

interface Room {
  cpus: number;
  gpus: number[];
}

/** A grant for each want, in their order; or undefined, unless all of them fit. */
export function fitClaim({ wants, among }: Claim, held: readonly Grant[]): Grant[] | undefined {
  const free = new Map<string, Room>();
  for (const { task, cpus, gpus } of among) {
    free.set(task, { cpus, gpus: Array.from({ length: gpus }, (_, position) => position) });
  }
  for (const { task, cpus, gpus } of held) {
    const room = free.get(task);
    if (room === undefined) continue;
    room.cpus -= cpus;
    room.gpus = room.gpus.filter((position) => !gpus.includes(position));
  }
  // Those with no choice go first, and then the largest.
  const inTurn = [...wants.entries()].sort(
    ([, a], [, b]) => Number(!a.task) - Number(!b.task) || b.gpus - a.gpus || b.cpus - a.cpus,
  );
  const grants: Grant[] = [];
  for (const [at, { task: named, cpus, gpus }] of inTurn) {
    const task = find(named === undefined ? free.keys() : [named], (one) => {
      const room = free.get(one);
      return room !== undefined && Math.max(0, room.cpus) >= cpus && room.gpus.length >= gpus;
    });
    if (task === undefined) return undefined;
    grants[at] = { task, cpus, gpus: (free.get(task) as Room).gpus.slice(0, gpus) };
    free.delete(task);
  }
  return grants;
}

function find(tasks: Iterable<string>, fits: (task: string) => boolean): string | undefined {
  for (const task of tasks) if (fits(task)) return task;
  return undefined;
}
