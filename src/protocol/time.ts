/** A wall time as users read it. */
export function isoTime(wallMs: number): string {
  // biome-ignore lint/style/noRestrictedGlobals: it formats a given time, and reads no clock
  return new Date(wallMs).toISOString();
}
