/** What sets two versions of a component apart, and how one gives way to the next. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";

const UPDATE_DEFAULTS = {
  stableForMs: 10_000,
  readyWithinMs: 60_000,
  rollback: true,
  surge: false,
};

/** Keys that only the scheduler reads, so that a change of them restarts nothing. */
const UNSEEN: readonly string[] = ["indices", "update", "route"] satisfies (keyof ComponentSpec)[];
/** Maps whose entries are named one by one. */
const ITEMISED: readonly string[] = ["env", "resources"] satisfies (keyof ComponentSpec)[];

export function policyOf({ update = {} }: ComponentSpec): typeof UPDATE_DEFAULTS {
  return {
    stableForMs: update.stableForMs ?? UPDATE_DEFAULTS.stableForMs,
    readyWithinMs: update.readyWithinMs ?? UPDATE_DEFAULTS.readyWithinMs,
    rollback: update.rollback ?? UPDATE_DEFAULTS.rollback,
    surge: update.surge ?? UPDATE_DEFAULTS.surge,
  };
}

/** The keys that differ, as a job file spells them: like `command`, `timeLimit` or `env.MODE`. */
export function changesBetween(before: ComponentSpec, after: ComponentSpec): string[] {
  const [one, other] = [before, after] as unknown as [Mapping, Mapping];
  const changes = differingKeys(one, other).flatMap((key) => {
    if (UNSEEN.includes(key)) return [];
    if (!ITEMISED.includes(key)) return key.replace(/(Ms|Digest)$/, "");
    const names = differingKeys(one[key] as Mapping, other[key] as Mapping);
    return names.map((name) => (key === "env" ? `env.${name}` : name));
  });
  return [...new Set(changes)];
}

type Mapping = Readonly<Record<string, unknown>>;

function differingKeys(a: Mapping, b: Mapping): string[] {
  return [...new Set([...Object.keys(a), ...Object.keys(b)])].filter(
    (key) => !isEqual(a[key], b[key]),
  );
}

/** The order of a map's keys is no difference, and nor is a key that is undefined. */
export function isEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  if (a instanceof Uint8Array && b instanceof Uint8Array)
    return a.length === b.length && a.every((byte, at) => byte === b[at]);
  return differingKeys(a as Mapping, b as Mapping).length === 0;
}
