import { createHash } from "node:crypto";
import type { Violation } from "./checker.ts";
import { type ChaosOptions, runSeed } from "./run.ts";

/** Seeds are 32 bits wide. */
const MAX_SEED = 2 ** 32 - 1;

export interface ChaosSummary {
  runs: number;
  /** Starts of a task, by workload. */
  attempts: Record<string, number>;
  faults: Record<string, number>;
  /** Times that a process started from one. */
  snapshots: number;
  /** The first of each seed that had one. */
  violations: (Violation & { seed: number })[];
  digest: string;
}

/** Reads `7`, `1-10000` or `3,10-20`. */
export function parseSeeds(text: string): [first: number, last: number][] {
  return text.split(",").map((part) => {
    const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(part.trim()) ?? [];
    const [first, last] = [Number(from), Number(to)];
    if (first <= last && last <= MAX_SEED) return [first, last];
    throw new RangeError(`"${part}" is not a seed or a rising range of them, like 1-10000`);
  });
}

export function runSeeds(
  ranges: readonly (readonly [first: number, last: number])[],
  options: ChaosOptions = {},
  onSeed: (soFar: ChaosSummary) => void = () => {},
): ChaosSummary {
  const summary: ChaosSummary = {
    runs: 0,
    attempts: {},
    faults: {},
    snapshots: 0,
    violations: [],
    digest: "",
  };
  const hash = createHash("sha256");
  for (const [first, last] of ranges) {
    for (let seed = first; seed <= last; seed++) {
      const { attempts, faults, snapshots, violation, digest } = runSeed(seed, options);
      summary.runs++;
      summary.attempts = added(summary.attempts, attempts);
      summary.faults = added(summary.faults, faults);
      summary.snapshots += snapshots;
      if (violation) summary.violations.push({ seed, ...violation });
      hash.update(digest);
      onSeed(summary);
    }
  }
  return { ...summary, digest: hash.digest("hex") };
}

/** In the order of their names. */
function added(a: Record<string, number>, b: Record<string, number>): Record<string, number> {
  const names = Object.keys({ ...a, ...b }).sort();
  return Object.fromEntries(names.map((name) => [name, (a[name] ?? 0) + (b[name] ?? 0)]));
}
