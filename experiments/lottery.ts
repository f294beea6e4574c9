/** Three roles prefer the same few agents. There is room for all their tasks, but not there. */
import { barChart } from "../src/simulator/charts.ts";
import { IdealCluster, sleepFor } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { range, sum } from "./support/statistics.ts";
import { figure, percent, tableOf } from "./support/table.ts";

const WEIGHTS = [
  [1, 1, 1],
  [1, 2, 3],
  [8, 1, 1],
];
const CONTESTED_AGENTS = 6;
const TASKS_PER_ROLE = 24;

interface Options {
  readonly seed: number;
  readonly rounds: number;
}

interface Row {
  weights: string;
  role: string;
  /** Parts, from 0 to 1: of the weights, of the contested agents, and of all tasks started at once. */
  entitled: number;
  won: number;
  started: number;
  agentsWon: number;
}

function contest(weights: readonly number[], { seed, rounds }: Options): Row[] {
  const fast = { resources: { cpus: 1 }, attributes: { disk: "fast" } };
  const cluster = new IdealCluster({
    seed,
    agents: [
      ...range(CONTESTED_AGENTS).map((index) => ({ ...fast, name: `fast-${index}` })),
      ...weights.map(() => ({ resources: { cpus: TASKS_PER_ROLE } })),
    ],
    // With patience, a role would also wait for the agents that it has lost.
    settings: { localityWaitMs: 0 },
  });
  const roles = weights.map((weight, index) => ({ name: "abc".charAt(index), weight }));
  for (const { name, weight } of roles) cluster.setWeight(name, weight);
  const jobs = range(rounds).flatMap(() => {
    const round = roles.map(({ name: role }) => {
      const file = { command: sleepFor(60_000), count: TASKS_PER_ROLE, prefer: fast.attributes };
      return { role, job: cluster.submitIn(1000, { ...file, role }) };
    });
    cluster.finish(round.map(({ job }) => job));
    return round.map(({ role, job }) => ({
      role,
      won: job.runs.filter((run) => run.machine.startsWith("fast-")).length,
      started: job.runs.filter((run) => run.startedAtMs === job.atMs).length,
    }));
  });
  return roles.map(({ name, weight }) => {
    const own = jobs.filter((job) => job.role === name);
    const agentsWon = sum(own.map((job) => job.won));
    return {
      weights: weights.join(":"),
      role: name,
      entitled: weight / sum(weights),
      won: agentsWon / sum(jobs.map((job) => job.won)),
      started: sum(own.map((job) => job.started)) / sum(jobs.map((job) => job.started)),
      agentsWon,
    };
  });
}

export const lottery: Experiment<Options, { rows: Row[] }> = {
  name: "lottery",
  about: "who wins the agents that several roles prefer",
  flags: [SEED_FLAG, wholeFlag("--rounds <n>", "for each set of weights", 300)],
  run: (options) => ({ rows: WEIGHTS.flatMap((weights) => contest(weights, options)) }),
  tables: ({ rows }) => [
    tableOf(rows, {
      Weights: (row) => row.weights,
      Role: (row) => row.role,
      "Agents won": (row) => figure(row.agentsWon),
      "Part of those": (row) => percent(row.won),
      "Part of the weights": (row) => percent(row.entitled),
      "Part of the tasks started": (row) => percent(row.started),
    }),
  ],
  plot: ({ rows }) =>
    barChart({
      title: "Contested agents",
      xLabel: "role, and the three weights",
      yLabel: "%",
      categories: rows.map((row) => `${row.role} of ${row.weights}`),
      bars: [
        { name: "Weight", values: rows.map((row) => 100 * row.entitled) },
        { name: "Won", values: rows.map((row) => 100 * row.won) },
      ],
    }),
};
