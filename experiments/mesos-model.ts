/**
 * Table 2 of the Mesos paper (Hindman et al., NSDI 2011). A newcomer is entitled to k particular
 * slots, all busy with tasks of mean length T. Its job would take βT, had it all k at once.
 */
import type { JobFile } from "../src/job-file/job.ts";
import { barChart } from "../src/simulator/charts.ts";
import { Random } from "../src/simulator/random.ts";
import { completionMsOf, endMsOf, IdealCluster } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { exponentialMs, greatest, mean, range, standardError, sum } from "./support/statistics.ts";
import { figure, percentOff, tableOf } from "./support/table.ts";

const K = 16;
const BETA = 8;
const T_MS = 10_000;
/** The paper writes ln k for this. */
const H = sum(range(K).map((slot) => 1 / (slot + 1)));

type Durations = "constant" | "exponential";
type Measure = "rampUp" | "completion" | "utilization";
const MEASURES = { rampUp: "Ramp-up", completion: "Completion", utilization: "Utilisation" };

interface Case {
  readonly framework: "elastic" | "rigid";
  readonly durations: Durations;
  /** An elastic job's work is cut into this many tasks for each T. The model's has no grain. */
  readonly tasksPerT: number;
}

const CASES: readonly Case[] = [
  { framework: "elastic", durations: "constant", tasksPerT: 1 },
  { framework: "elastic", durations: "exponential", tasksPerT: 1 },
  { framework: "rigid", durations: "constant", tasksPerT: 1 },
  { framework: "rigid", durations: "exponential", tasksPerT: 1 },
  { framework: "elastic", durations: "exponential", tasksPerT: 4 },
];

/** Times are in units of T. */
const FORMULAS = {
  elastic: {
    constant: {
      rampUp: ["T", 1],
      completion: ["(1/2 + β) T", 1 / 2 + BETA],
      utilization: ["1", 1],
    },
    exponential: {
      rampUp: ["H T", H],
      completion: ["(1 + β) T", 1 + BETA],
      utilization: ["1", 1],
    },
  },
  rigid: {
    constant: {
      rampUp: ["T", 1],
      completion: ["(1 + β) T", 1 + BETA],
      utilization: ["β / (1/2 + β)", BETA / (1 / 2 + BETA)],
    },
    exponential: {
      rampUp: ["H T", H],
      completion: ["(H + β) T", H + BETA],
      utilization: ["β / (H − 1 + β)", BETA / (H - 1 + BETA)],
    },
  },
} as const;

interface Cell extends Case {
  measure: Measure;
  formula: string;
  expected: number;
  measured: number;
  standardError: number;
}

interface Options {
  readonly seed: number;
  readonly trials: number;
}

function newcomersJob({ framework, durations, tasksPerT }: Case): JobFile {
  const where = { role: "newcomer", require: { wanted: "true" } };
  return framework === "rigid"
    ? { ...where, command: ["constant", BETA * T_MS], gang: K }
    : { ...where, command: [durations, T_MS / tasksPerT], count: BETA * K * tasksPerT };
}

/** Of 2k slots, the newcomer can use k. Its fair share is half, so it is entitled to just those. */
function trial(which: Case, random: Random): Record<Measure, number> {
  const cluster = new IdealCluster({
    agents: [
      ...range(K).map(() => ({ resources: { cpus: 1 }, attributes: { wanted: "true" } })),
      { resources: { cpus: K } },
    ],
    conduct({ command: [shape, length] }) {
      const ms = Number(length);
      if (shape === "exponential") return { runMs: exponentialMs(random, ms) };
      return { runMs: shape === "uniform" ? random.int(1, ms) : ms };
    },
  });
  // The first wave puts the slots out of step, as they would be in a cluster that has long run.
  const firstWave = which.durations === "constant" ? "uniform" : "exponential";
  // In the model, what a rigid job has gathered stays idle, so no task may borrow it.
  const incumbent = { role: "incumbent", onPreempt: "requeue" } as const;
  cluster.submitIn(0, { ...incumbent, command: [firstWave, T_MS], count: 2 * K });
  cluster.submitIn(0, { ...incumbent, command: [which.durations, T_MS], count: 1_000_000 });
  const job = cluster.submitIn(1.5 * T_MS, newcomersJob(which));
  cluster.finish([job]);

  // A slot counts as the newcomer's from when the incumbent left it, whether it is used or held.
  const slots = [...new Set(job.runs.map((run) => run.machine))].map((machine) => {
    const runs = cluster.runs.filter((run) => run.machine === machine);
    const own = runs.filter((run) => job.runs.includes(run));
    const startMs = own[0]?.startedAtMs ?? Number.NaN;
    const leftMs = greatest(runs.filter((run) => run.startedAtMs < startMs).map(endMsOf));
    return { startMs, heldMs: greatest(own.map(endMsOf)) - Math.max(leftMs, job.atMs) };
  });
  const busyMs = sum(job.runs.map((run) => endMsOf(run) - run.startedAtMs));
  return {
    rampUp: (greatest(slots.map((slot) => slot.startMs)) - job.atMs) / T_MS,
    completion: completionMsOf(job) / T_MS,
    utilization: busyMs / sum(slots.map((slot) => slot.heldMs)),
  };
}

function run({ seed, trials }: Options): { cells: Cell[] } {
  const cells = CASES.flatMap((which, stream) => {
    const random = new Random(seed, stream);
    const outcomes = range(trials).map(() => trial(which, random));
    return (Object.keys(MEASURES) as Measure[]).map((measure) => {
      const [formula, expected] = FORMULAS[which.framework][which.durations][measure];
      const values = outcomes.map((outcome) => outcome[measure]);
      const measured = mean(values);
      return {
        ...which,
        measure,
        formula,
        expected,
        measured,
        standardError: standardError(values),
      };
    });
  });
  return { cells };
}

function nameOf({ framework, durations, tasksPerT }: Case): string {
  return `${framework}, ${durations}${tasksPerT === 1 ? "" : `, T/${tasksPerT}`}`;
}

export const mesosModel: Experiment<Options, { cells: Cell[] }> = {
  name: "mesos-model",
  about: "ramp-up, completion time and utilisation, beside the Mesos paper's formulas",
  flags: [SEED_FLAG, wholeFlag("--trials <n>", "for each case", 100, 2)],
  run,
  tables: ({ cells }) => [
    tableOf(cells, {
      Case: nameOf,
      Measure: (cell) => MEASURES[cell.measure],
      Formula: (cell) => cell.formula,
      Predicted: (cell) => figure(cell.expected, 2),
      Measured: (cell) => figure(cell.measured, 2),
      "Standard error": (cell) => figure(cell.standardError, 2),
      Off: (cell) => percentOff(cell.measured, cell.expected),
    }),
  ],
  plot({ cells }) {
    const shown = cells.filter((cell) => cell.measure === "completion");
    return barChart({
      title: `Completion time, for k = ${K} and β = ${BETA}`,
      xLabel: "framework, and task durations",
      yLabel: "in mean task lengths, T",
      categories: shown.map(nameOf),
      bars: [
        { name: "Formula", values: shown.map((cell) => cell.expected) },
        { name: "Measured", values: shown.map((cell) => cell.measured) },
      ],
    });
  },
};
