/** When a schedule fires. Croner is only asked what follows a given time, and starts no timer. */
import { Cron } from "croner";

const MAX_CRON_CHARS = 500;
const MAX_SPENT_SPANS = 8;

export interface Timing {
  readonly cron: string;
  readonly tz: string;
}

export type Span = [from: number, to: number];

/** Null if there is none. Throws if the pattern or the zone is wrong. */
export function timeAfter({ cron, tz }: Timing, wallMs: number): number | null {
  // As in crontab, `30 2,14 * * *` names times of day, which daylight saving must not drop or double.
  const pattern = new Cron(cron, {
    timezone: tz,
    mode: "5-or-6-parts",
    fixedTimeRule: "no-wildcard",
  });
  // biome-ignore lint/style/noRestrictedGlobals: it wraps a given time, and reads no clock
  return pattern.nextRun(new Date(wallMs))?.getTime() ?? null;
}

export function timingProblem(timing: Timing, wallMs: number): string | undefined {
  const { cron, tz } = timing;
  if (cron.length > MAX_CRON_CHARS) return `cron: is over ${MAX_CRON_CHARS} characters long`;
  // Croner would take text with a colon for a single date.
  if (!/^(@[a-z]+|[^\s:]+(\s+[^\s:]+){4,5})$/i.test(cron))
    return 'cron: must have five fields, like "30 2 * * *", or six with seconds first';
  try {
    new Intl.DateTimeFormat("en", { timeZone: tz });
  } catch {
    return "tz: is no time zone; give one like Europe/Berlin or UTC";
  }
  try {
    return timeAfter(timing, wallMs) === null ? "cron: that time never comes" : undefined;
  } catch (error) {
    return `cron: ${(error as Error).message.replace(/^Cron\w*: /, "")}`;
  }
}

/** The first time after `wallMs` that is in none of the spans. */
export function unspentTimeAfter(
  timing: Timing,
  spent: readonly Span[],
  wallMs: number,
): number | null {
  let time = timeAfter(timing, wallMs);
  for (const [from, to] of spent)
    if (time !== null && from <= time && time <= to) time = timeAfter(timing, to);
  return time;
}

/** Spans that touch become one, and so do the earliest if there are too many. */
export function spend(spent: readonly Span[], ...more: Span[]): Span[] {
  const joined: Span[] = [];
  for (const [from, to] of [...spent, ...more].sort(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last !== undefined && from <= last[1]) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  const [first, ...rest] = joined.slice(-MAX_SPENT_SPANS);
  return first === undefined ? [] : [[(joined[0] as Span)[0], first[1]], ...rest];
}
