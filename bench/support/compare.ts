/** Runs allot and its peers in turn, round after round, and holds the medians to targets. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { hardware, median, type Report, RUNS } from "./benchmark.ts";

/** One run's figures, by name. `noiseCores`, if there, is what other programs used meanwhile. */
export type Figures = Readonly<Record<string, number>>;

export type Contender = () => Promise<Figures> | Figures;

export type Target = {
  readonly figure: string;
  /** Whose figure. By default `allot`. */
  readonly of?: string;
  /** Makes the bound a ratio, to the best of those of these contenders that ran. */
  readonly times?: readonly string[];
} & ({ readonly atLeast: number } | { readonly atMost: number });

export interface Comparison {
  readonly title: string;
  /** The heading of each figure, with its unit. */
  readonly columns: Readonly<Record<string, string>>;
  /** In the order in which they run. One that is undefined is left out. */
  readonly contenders: Readonly<Record<string, Contender | undefined>>;
  readonly targets: readonly Target[];
  readonly rounds?: number;
  /** Sizes and the like, for `--json`. */
  readonly settings?: object;
}

interface Verdict {
  readonly target: string;
  /** Null, like `met`, where nobody ran that it could be compared with. */
  readonly measured: number | null;
  readonly against?: string;
  readonly met: boolean | null;
}

const MAX_NOISE_CORES = 0.1;

export async function compare(comparison: Comparison): Promise<Report> {
  const { title, columns, contenders, targets, rounds = RUNS, settings } = comparison;
  const runs: Record<string, Figures[]> = {};
  const notes: string[] = [];
  for (let round = 1; round <= rounds; round++) {
    for (const [name, measure] of Object.entries(contenders)) {
      if (!measure) continue;
      const figures = await measure();
      runs[name] = [...(runs[name] ?? []), figures];
      const shown = Object.entries(figures).map(([key, value]) => `${key} ${format(value)}`);
      console.error(`run ${round}: ${name}: ${shown.join(", ")}`);
      if ((figures.noiseCores ?? 0) <= MAX_NOISE_CORES) continue;
      notes.push(`Other programs used ${figures.noiseCores} cores during run ${round} of ${name}.`);
    }
  }
  const medians = Object.fromEntries(
    Object.entries(runs).map(([name, all]) => [name, mediansOf(all, Object.keys(columns))]),
  );
  const verdicts = targets.map((target) => judge(target, columns, medians));
  const rows = Object.entries(medians).map(([name, figures]) => [
    name,
    ...Object.keys(columns).map((key) => format(figures[key])),
  ]);
  return {
    figures: { ...settings, hardware: hardware(), runs, medians, targets: verdicts, notes },
    text: [
      `${title}, median of ${rounds} runs (${hardware()})`,
      "",
      ...aligned([["", ...Object.values(columns)], ...rows]),
      "",
      ...verdicts.map(inWords),
      ...notes,
    ].join("\n"),
  };
}

/**
 * `FOLDER/NAME.sh` as a contender, or undefined without a folder. The script prints a line of JSON
 * for each of the `WORKLOADS`, and their numbers together are its figures: `tasksPerSecond`,
 * `p50Ms`, `seconds`, `rssMiB` and so on.
 */
export function peer(
  folder: string | undefined,
  name: string,
  settings: { readonly WORKLOADS: string; readonly [variable: string]: string | number },
): Contender | undefined {
  if (folder === undefined) return undefined;
  const variables = Object.entries(settings).map(([key, value]) => [key, String(value)]);
  const env = { ...process.env, ...Object.fromEntries(variables) };
  return async () => {
    const { stdout } = await promisify(execFile)(join(folder, `${name}.sh`), { env });
    const lines = stdout
      .split("\n")
      .filter((line) => line.startsWith("{"))
      .map((line): Record<string, unknown> => JSON.parse(line));
    const figures: Record<string, number> = {};
    for (const workload of settings.WORKLOADS.split(",")) {
      const line = lines.find((each) => each.workload === workload);
      if (!line) throw new Error(`${name}.sh printed nothing for ${workload}.`);
      for (const [key, value] of Object.entries(line)) {
        if (typeof value !== "number") continue;
        figures[key] = key === "noiseCores" ? Math.max(value, figures[key] ?? 0) : value;
      }
    }
    return figures;
  };
}

/** By nearest rank, as the peers' scripts take them. */
export function percentiles(samplesMs: readonly number[]): { p50Ms: number; p99Ms: number } {
  const sorted = samplesMs.toSorted((a, b) => a - b);
  const rank = (part: number): number => sorted[Math.ceil(part * sorted.length) - 1] ?? NaN;
  return { p50Ms: rank(0.5), p99Ms: rank(0.99) };
}

/** Times `once`, one run after another. */
export async function sample(count: number, once: () => unknown): Promise<number[]> {
  const samplesMs: number[] = [];
  while (samplesMs.length < count) {
    const startMs = performance.now();
    await once();
    samplesMs.push(performance.now() - startMs);
  }
  return samplesMs;
}

function mediansOf(runs: readonly Figures[], keys: readonly string[]): Figures {
  return Object.fromEntries(
    keys.flatMap((key) => {
      const values = runs.flatMap((figures) => figures[key] ?? []);
      return values.length === 0 ? [] : [[key, median(values)]];
    }),
  );
}

function judge(
  target: Target,
  columns: Comparison["columns"],
  medians: Readonly<Record<string, Figures>>,
): Verdict {
  const { figure, of = "allot", times } = target;
  const own = medians[of]?.[figure];
  if (own === undefined) throw new Error(`${of} has no figure ${figure}.`);
  const [sign, bound] = "atLeast" in target ? [1, target.atLeast] : [-1, target.atMost];
  const limit = `${sign > 0 ? "at least" : "at most"} ${format(bound)}`;
  const words = `${of}, ${columns[figure]}: ${limit}${times ? ` × ${bestOf(times)}` : ""}`;
  const holds = (measured: number): boolean => sign * measured >= sign * bound;
  if (!times) return { target: words, measured: own, met: holds(own) };
  const [best] = times
    .map((name) => ({ name, value: medians[name]?.[figure] ?? NaN }))
    .filter(({ value }) => !Number.isNaN(value))
    .sort((a, b) => sign * (b.value - a.value));
  if (!best) return { target: words, measured: null, met: null };
  const measured = own / best.value;
  return { target: words, measured, against: best.name, met: holds(measured) };
}

function bestOf(names: readonly string[]): string {
  return names.length === 1 ? `${names[0]}` : `the best of ${names.join(", ")}`;
}

function inWords({ target, measured, against, met }: Verdict): string {
  if (measured === null) return `not run  ${target} (needs --peers DIR)`;
  const found = `${format(measured)}${against ? ` × ${against}` : ""}`;
  return `${met ? "met    " : "MISSED "}  ${target}; measured ${found}`;
}

function format(value: number | undefined): string {
  if (value === undefined) return "";
  const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : {};
  return value.toLocaleString("en-US", { maximumFractionDigits: 0, ...digits });
}

function aligned(rows: readonly (readonly string[])[]): string[] {
  const width = (at: number): number => Math.max(...rows.map((row) => row[at]?.length ?? 0));
  return rows.map((row) =>
    row.map((cell, at) => (at === 0 ? cell.padEnd(width(0)) : cell.padStart(width(at)))).join("  "),
  );
}
