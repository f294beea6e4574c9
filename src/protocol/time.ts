/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** The pause after `earlier` pauses in a row: `firstMs` at first, then growing up to `maxMs`. */
export function backOffMs(earlier: number, firstMs: number, maxMs: number, factor = 2): number {
  return Math.min(firstMs * factor ** earlier, maxMs);
}

/** A wall time as users read it. */
export function isoTime(wallMs: number): string {
  // biome-ignore lint/style/noRestrictedGlobals: it formats a given time, and reads no clock
  return new Date(wallMs).toISOString();
}

const DURATION_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
] as const;

/** Exact, in the form that users type: `1h30m`. */
export function formatDuration(ms: number): string {
  let rest = Math.round(ms);
  let text = "";
  for (const [unit, size] of DURATION_UNITS) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || "0s";
}
