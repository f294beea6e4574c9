/** A begin time as people type it: a duration from now, a date and time, or a time of day. */
import type { Begin } from "../protocol/job-spec.ts";
import { formatDuration, isoTime } from "../protocol/time.ts";
import { parseDate } from "./date.ts";
import { InputError, quote } from "./errors.ts";
import { parseDuration } from "./units.ts";

const CLOCK = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
const DATE_AND_TIME = new RegExp(
  String.raw`^(\d{4}-\d\d-\d\d)(?:[T ](${CLOCK}(?::[0-5]\d(?:\.\d+)?)?) ?(Z|[+-]${CLOCK})?)?$`,
);

/** A time with no zone is in that of this machine. */
export function parseBegin(typed: string, nowMs = Date.now()): Begin {
  const text = typed.trim().toUpperCase();
  if (text === "NOW") return { inMs: 0 };
  const [, date, time = "00:00", zone = ""] = DATE_AND_TIME.exec(text) ?? [];
  if (date !== undefined) {
    parseDate(date);
    return { at: Date.parse(`${date}T${time}${zone}`) };
  }
  const [, hours, minutes] = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(text) ?? [];
  if (hours !== undefined) return { at: nextAt(Number(hours), Number(minutes), nowMs) };
  // 22:00:00 would be a duration anywhere else, and looks like a time of day.
  if (/^[\d.]+ ?[A-Z]|^0$/.test(text)) return { inMs: parseDuration(typed) };
  throw new InputError(
    `${quote(typed)} is not a time; write one like 2h, 22:00 or 2030-01-31T22:00`,
  );
}

function nextAt(hours: number, minutes: number, nowMs: number): number {
  const day = new Date(nowMs);
  if (day.setHours(hours, minutes, 0, 0) > nowMs) return day.getTime();
  day.setDate(day.getDate() + 1);
  return day.setHours(hours, minutes, 0, 0);
}

/** As any machine reads it the same. */
export function formatBegin(begin: Begin): string {
  return "at" in begin ? isoTime(begin.at) : formatDuration(begin.inMs);
}
