/** The cluster's use over the last day, in a bounded size: finely for an hour, and as means before. */
import type { Overview } from "../../protocol/overview.ts";
import type { Quantities } from "../../protocol/resources.ts";
import type { Range, UseColumns } from "./wire.ts";

export const SAMPLE_EVERY_MS = 5000;
const SAMPLES_IN_MEAN = 24;
const MAX_SAMPLES = 720;
/** In one sample, and in one plot. The roles that use less are summed. */
const MAX_KEPT_ROLES = 12;
const MAX_PLOTTED_ROLES = 8;

const HOUR_MS = 3_600_000;
const RANGE_MS: Record<Range, number> = {
  "15m": HOUR_MS / 4,
  "1h": HOUR_MS,
  "6h": 6 * HOUR_MS,
  "24h": 24 * HOUR_MS,
};

interface Use {
  readonly total: Quantities;
  readonly used: Quantities;
  readonly waiting: number;
  readonly roles: readonly (readonly [name: string, used: Quantities])[];
}

interface Sample {
  readonly atMs: number;
  /** Null if no master answered. */
  readonly use: Use | null;
}

export interface Samples {
  readonly fine: Sample[];
  readonly coarse: Sample[];
}

export class History {
  #fine: Sample[] = [];
  #coarse: Sample[] = [];
  #sinceMean = 0;

  get samples(): Samples {
    return { fine: this.#fine, coarse: this.#coarse };
  }

  /** Takes over what another gateway recorded before this one had any answer. */
  prepend({ fine, coarse }: Samples, nowMs: number): void {
    this.#fine = joined(fine, this.#fine, SAMPLE_EVERY_MS, nowMs);
    this.#coarse = joined(coarse, this.#coarse, SAMPLES_IN_MEAN * SAMPLE_EVERY_MS, nowMs);
  }

  record(atMs: number, overview: Overview | null): void {
    append(this.#fine, atMs, overview && useOf(overview));
    if (++this.#sinceMean < SAMPLES_IN_MEAN) return;
    this.#sinceMean = 0;
    append(this.#coarse, atMs, meanOf(this.#fine.slice(-SAMPLES_IN_MEAN)));
  }

  /** Ends with the present, so that the plot moves between samples. */
  read(resource: string, range: Range, nowMs: number, present: Overview): UseColumns {
    const isFine = RANGE_MS[range] <= MAX_SAMPLES * SAMPLE_EVERY_MS;
    const kept = isFine || this.#coarse.length < 2 ? this.#fine : this.#coarse;
    const samples = kept.filter(({ atMs }) => atMs >= nowMs - RANGE_MS[range] && atMs < nowMs);
    samples.push({ atMs: nowMs, use: useOf(present) });
    const column = (read: (use: Use) => number): (number | null)[] =>
      samples.map(({ use }) => use && Math.round(read(use) * 1000) / 1000);
    const usedBy = ({ roles }: Use, role: string): number =>
      roles.find(([name]) => name === role)?.[1][resource] ?? 0;

    const names = busiest(samples, resource);
    const roles: UseColumns["roles"] = names.map((name) => ({
      name,
      used: column((use) => usedBy(use, name)),
    }));
    const others = column((use) =>
      names.reduce((rest, name) => Math.max(0, rest - usedBy(use, name)), use.used[resource] ?? 0),
    );
    if (others.some(Boolean)) roles.push({ name: null, used: others });
    return {
      times: samples.map(({ atMs }) => atMs / 1000),
      total: column(({ total }) => total[resource] ?? 0),
      waiting: column(({ waiting }) => waiting),
      roles,
    };
  }
}

/** With a gap for the time in which neither was recorded. */
function joined(earlier: Sample[], own: Sample[], everyMs: number, nowMs: number): Sample[] {
  const fromMs = own.find(({ use }) => use !== null)?.atMs ?? nowMs;
  const before = earlier.filter(({ atMs }) => atMs < fromMs);
  const lastMs = before.at(-1)?.atMs;
  if (lastMs === undefined) return own;
  if (fromMs - lastMs > 2 * everyMs) before.push({ atMs: lastMs + everyMs, use: null });
  return [...before, ...own.filter(({ atMs }) => atMs >= fromMs)].slice(-MAX_SAMPLES);
}

function append(samples: Sample[], atMs: number, use: Use | null): void {
  // A clock that was set back would leave the times out of order.
  while ((samples.at(-1)?.atMs ?? -Infinity) >= atMs) samples.pop();
  // A cluster at rest keeps one object, however long it rests.
  const last = samples.at(-1)?.use ?? null;
  samples.push({ atMs, use: JSON.stringify(use) === JSON.stringify(last) ? last : use });
  if (samples.length > MAX_SAMPLES) samples.shift();
}

function useOf({ total, used, roles }: Overview): Use {
  return {
    total,
    used,
    waiting: roles.reduce((sum, { waiting }) => sum + waiting, 0),
    roles: roles
      .filter(({ dominantShare }) => dominantShare > 0)
      .sort((a, b) => b.dominantShare - a.dominantShare)
      .slice(0, MAX_KEPT_ROLES)
      .map(({ name, used }) => [name, used]),
  };
}

function meanOf(samples: readonly Sample[]): Use | null {
  const uses = samples.flatMap(({ use }) => use ?? []);
  if (uses.length === 0) return null;
  const mean = (parts: readonly Quantities[]): Quantities => {
    const sum: Record<string, number> = {};
    for (const [name, amount] of parts.flatMap((part) => Object.entries(part))) {
      sum[name] = (sum[name] ?? 0) + amount / uses.length;
    }
    return sum;
  };
  const shares = uses.flatMap(({ roles }) => roles);
  const names = [...new Set(shares.map(([name]) => name))];
  const partsOf = (role: string): Quantities[] =>
    shares.filter(([name]) => name === role).map(([, used]) => used);
  return {
    total: mean(uses.map(({ total }) => total)),
    used: mean(uses.map(({ used }) => used)),
    waiting: uses.reduce((sum, { waiting }) => sum + waiting, 0) / uses.length,
    roles: names
      .sort((a, b) => partsOf(b).length - partsOf(a).length)
      .slice(0, MAX_KEPT_ROLES)
      .map((name) => [name, mean(partsOf(name))]),
  };
}

/** In order of name, so that the plot's layers never change places. */
function busiest(samples: readonly Sample[], resource: string): string[] {
  const sums = new Map<string, number>();
  for (const [name, used] of samples.flatMap(({ use }) => use?.roles ?? [])) {
    if (used[resource]) sums.set(name, (sums.get(name) ?? 0) + used[resource]);
  }
  return [...sums]
    .sort(([, a], [, b]) => b - a)
    .slice(0, MAX_PLOTTED_ROLES)
    .map(([name]) => name)
    .sort();
}
