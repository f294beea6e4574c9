/** The smallest changes that would start a demand sooner, found by planning it with each. */
import type { Demand } from "../protocol/demand.ts";
import { SCALE } from "../protocol/resources.ts";
import type { Change } from "../protocol/views.ts";

/** In how long the demand would start. Infinity where nothing tells. */
export type Planner = (demand: Demand) => number;

const MINUTE_MS = 60_000;
const TIME_LIMITS_MS = [1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720]
  .concat([1, 1.5, 2, 3, 4, 5, 7].map((days) => days * 1440))
  .map((minutes) => minutes * MINUTE_MS);
/** Less is not worth a change. */
const MIN_GAIN_MS = MINUTE_MS;
/** Of each way, so a search plans a demand at most 9 times. */
const MAX_VALUES = 128;
const STEPS_OF_BOTH = 8;

type Values = Omit<Change, "startsInMs">;

/** Multiples of `unit` below `amount`, least first, and further apart if there are too many. */
function below(amount: number, unit: number): number[] {
  const step = unit * Math.ceil(amount / unit / MAX_VALUES);
  const count = amount === 0 ? 0 : Math.ceil(amount / step) - 1;
  return Array.from({ length: count }, (_, at) => (at + 1) * step);
}

const memUnitOf = (mem: number): number => (mem >= 4096 * SCALE ? 1024 : 128) * SCALE;

/** Each way to ask for less, from the greatest change to the least. */
function waysOf({ resources, durationMs = Infinity, gang, count }: Demand): Values[][] {
  const { cpus = 0, mem = 0, gpus = 0 } = resources;
  return [
    TIME_LIMITS_MS.filter((ms) => ms < durationMs).map((timeLimitMs) => ({ timeLimitMs })),
    below(cpus, SCALE).map((cpus) => ({ resources: { cpus } })),
    below(mem, memUnitOf(mem)).map((mem) => ({ resources: { mem } })),
    below(gpus, SCALE).map((gpus) => ({ resources: { gpus } })),
    below(gang ? count : 0, 1).map((gang) => ({ gang })),
  ];
}

/** CPUs and memory in step, for where both are short. */
function both({ resources: { cpus = 0, mem = 0 } }: Demand): Values[] {
  const part = (amount: number, unit: number, steps: number): number =>
    unit * Math.floor((amount * steps) / STEPS_OF_BOTH / unit);
  return below(STEPS_OF_BOTH, 1)
    .map((steps) => ({ cpus: part(cpus, SCALE, steps), mem: part(mem, memUnitOf(mem), steps) }))
    .filter((resources) => resources.cpus > 0 && resources.mem > 0)
    .map((resources) => ({ resources }));
}

function changed(demand: Demand, { resources, timeLimitMs, gang }: Values): Demand {
  return {
    ...demand,
    resources: { ...demand.resources, ...resources },
    count: gang ?? demand.count,
    ...(timeLimitMs !== undefined && { durationMs: timeLimitMs }),
  };
}

/** The least change that starts it now or, if none does, the least that gains anything. */
function leastOf(way: Values[], demand: Demand, waitMs: number, plan: Planner): Change[] {
  const tried = (at: number): Change => ({
    ...way[at],
    startsInMs: plan(changed(demand, way[at] as Values)),
  });
  if (way.length === 0) return [];
  let best = tried(0);
  const goalMs = best.startsInMs === 0 ? 0 : Math.min(waitMs - MIN_GAIN_MS, Number.MAX_VALUE);
  if (best.startsInMs > goalMs) return [];
  for (let good = 0, bad = way.length; bad - good > 1; ) {
    const middle = (good + bad) >> 1;
    const change = tried(middle);
    if (change.startsInMs > goalMs) bad = middle;
    else [good, best] = [middle, change];
  }
  return [best];
}

/** Soonest first. Each is enough by itself. */
export function changesFor(demand: Demand, plan: Planner): Change[] {
  const waitMs = plan(demand);
  if (waitMs === 0 || demand.choice || demand.parts?.length) return [];
  const alone = waysOf(demand).flatMap((way) => leastOf(way, demand, waitMs, plan));
  const changes = alone.length > 0 ? alone : leastOf(both(demand), demand, waitMs, plan);
  return changes.sort((a, b) => a.startsInMs - b.startsInMs);
}
