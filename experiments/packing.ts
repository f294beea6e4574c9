/** How much of a cluster's GPUs can be handed out before all that is left is fragments. */
import { Option } from "commander";
import { InputError } from "../src/job-file/errors.ts";
import { SCALE } from "../src/protocol/resources.ts";
import { barChart } from "../src/simulator/charts.ts";
import { Random } from "../src/simulator/random.ts";
import { bestFit, liveAllocator, type Packer, randomFit } from "./packing/packers.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { type Machine, type Request, readMachines, readRequests } from "./support/openb.ts";
import { mean, range, sum } from "./support/statistics.ts";
import { percent, tableOf } from "./support/table.ts";

/** Of the cluster's GPUs, what the pods ask for between them. */
const LOAD = 1.3;
const MAX_PODS = 2_000_000;

interface Options {
  readonly nodes: string;
  readonly pods: string;
  readonly seed: number;
  readonly seeds: number;
}

const PLACEMENTS = {
  randomFit: "Random fit",
  bestFit: "Best fit",
  gpuAllocated: "allot",
} as const;
const KEYS = Object.keys(PLACEMENTS) as (keyof typeof PLACEMENTS)[];

/** Parts of all GPU capacity, from 0 to 1. */
type Allocated = Record<keyof typeof PLACEMENTS, number>;

/** The means over its runs. */
interface Result extends Allocated {
  nodes: number;
  gpus: number;
  runs: (Allocated & { seed: number; pods: number })[];
}

const gpusOf = (all: readonly (Machine | Request)[]): number =>
  sum(all.map(({ resources }) => resources.gpus ?? 0));

/** The pods, with random copies added or random ones left out to make the load, in random order. */
function arrivals(pods: readonly Request[], capacity: number, random: Random): Request[] {
  const all = [...pods];
  let asked = gpusOf(all);
  const isShort = asked < LOAD * capacity;
  while (asked < LOAD * capacity) {
    const copy = random.pick(pods);
    asked += copy.resources.gpus ?? 0;
    if (all.push(copy) > MAX_PODS) throw new InputError(`that would take over ${MAX_PODS} pods`);
  }
  for (let last = all.length - 1; last > 0; last--) {
    const other = random.int(0, last);
    [all[last], all[other]] = [all[other] as Request, all[last] as Request];
  }
  while (!isShort && asked > LOAD * capacity) asked -= all.pop()?.resources.gpus ?? 0;
  return all;
}

function run(options: Options): Result {
  const machines = readMachines(options.nodes).filter(({ resources }) => resources.gpus);
  const pods = readRequests(options.pods);
  const capacity = gpusOf(machines);
  if (capacity === 0) throw new InputError(`no node of ${options.nodes} has a GPU`);
  if (gpusOf(pods) === 0) throw new InputError(`no pod of ${options.pods} asks for a GPU`);
  const runs = range(options.seeds).map((more) => {
    const seed = options.seed + more;
    const random = new Random(seed);
    const queue = arrivals(pods, capacity, random);
    const allocated = (place: Packer): number => gpusOf(queue.filter(place)) / capacity;
    return {
      seed,
      pods: queue.length,
      gpuAllocated: allocated(liveAllocator(machines)),
      bestFit: allocated(bestFit(machines)),
      randomFit: allocated(randomFit(machines, random)),
    };
  });
  const means = Object.fromEntries(KEYS.map((key) => [key, mean(runs.map((one) => one[key]))]));
  return { ...(means as Allocated), nodes: machines.length, gpus: capacity / SCALE, runs };
}

export const packing: Experiment<Options, Result> = {
  name: "packing",
  about: "how much of a cluster's GPUs is allocated once no more pods fit",
  flags: [
    new Option("--nodes <csv>", "in openb's columns, plain or gzipped").makeOptionMandatory(),
    new Option("--pods <csv>", "the same").makeOptionMandatory(),
    SEED_FLAG,
    wholeFlag("--seeds <n>", "the mean over so many, from that one on", 1),
  ],
  run,
  tables: ({ runs }) => [
    tableOf(KEYS, {
      Placement: (key) => PLACEMENTS[key],
      "GPUs allocated": (key) => percent(mean(runs.map((one) => one[key])), 2),
      Least: (key) => percent(Math.min(...runs.map((one) => one[key])), 2),
      Most: (key) => percent(Math.max(...runs.map((one) => one[key])), 2),
    }),
  ],
  plot: (result) =>
    barChart({
      title: "GPUs left in fragments",
      xLabel: "placement",
      yLabel: "% of all GPUs",
      categories: Object.values(PLACEMENTS),
      bars: [{ name: "Not allocated", values: KEYS.map((key) => 100 * (1 - result[key])) }],
    }),
};
