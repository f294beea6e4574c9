import type { Input } from "./actor.ts";
import type { Turn } from "./turn.ts";

export function newestVersion(snapshot: unknown, records: readonly unknown[]): number {
  const versionOf = (data: unknown): number => (data as { version?: number } | null)?.version ?? 0;
  return records.reduce<number>(
    (most, record) => Math.max(most, versionOf(record)),
    versionOf(snapshot),
  );
}

/** Ends the actor, and says so, if a newer release wrote any of what its journal holds. */
export function refusesNewer(
  turn: Turn,
  what: string,
  version: number,
  { snapshot, records }: Extract<Input, { type: "opened" }>,
): boolean {
  const newest = newestVersion(snapshot, records);
  if (newest <= version) return false;
  const error = `${what} has format ${newest}, but this release reads up to ${version}: upgrade allot`;
  turn.effects.push({ type: "close" }, { type: "exit", error });
  return true;
}
