/** Moments as Slurm reads them, in local time: `now+1hour`, `16:00`, `teatime`, `12/31-08:00`. */
import { InputError, quote } from "../errors.ts";

const SECONDS_IN = { seconds: 1, minutes: 60, hours: 3600, days: 86_400, weeks: 604_800 };
const NAMED_HOURS: Readonly<Record<string, number>> = {
  midnight: 0,
  elevenses: 11,
  noon: 12,
  fika: 15,
  teatime: 16,
};

const CLOCK =
  /(?:^|[-t\s])(?:(\d\d?):(\d\d)(?::(\d\d))?\s*([ap]m)?|(midnight|elevenses|noon|fika|teatime))$/;

interface Day {
  readonly year?: number | undefined;
  /** From 1. */
  readonly month: number;
  readonly day: number;
}

/** A time with no day, or a day with no year, is the next such one, or the last, as `tense` says. */
export function readTimestamp(text: string, now: Date, tense: "future" | "past"): Date {
  const typed = text.trim().toLowerCase();
  const moment = typed.startsWith("now") ? fromNow(typed, now) : onCalendar(typed, now, tense);
  if (moment !== undefined && !Number.isNaN(moment.getTime())) return moment;
  throw new InputError(`${quote(text)} is not a time like 16:00, now+1hour or 2030-01-20T12:34`);
}

function fromNow(typed: string, now: Date): Date | undefined {
  const [found, count = "0", unit = ""] = /^now(?:\s*([+-]\d{1,9})\s*([a-z]*))?$/.exec(typed) ?? [];
  const [, seconds] = Object.entries(SECONDS_IN).find(([name]) => name.startsWith(unit)) ?? [];
  return found && seconds ? new Date(now.getTime() + Number(count) * seconds * 1000) : undefined;
}

function onCalendar(typed: string, now: Date, tense: "future" | "past"): Date | undefined {
  const [clock = "", hours = "0", minutes = "0", seconds = "0", half, named] =
    CLOCK.exec(typed) ?? [];
  const dayText = typed.slice(0, typed.length - clock.length).trim();
  const hour = NAMED_HOURS[named ?? ""] ?? hourOf(Number(hours), half);
  if (typed === "" || hour > 23 || Number(minutes) > 59 || Number(seconds) > 59) return undefined;
  const at = (year: number, month: number, day: number): Date =>
    new Date(year, month - 1, day, hour, Number(minutes), Number(seconds));
  const inDays = (days: number): Date =>
    at(now.getFullYear(), now.getMonth() + 1, now.getDate() + days);
  const step = tense === "future" ? 1 : -1;
  if (dayText === "today" || dayText === "tomorrow") return inDays(dayText === "today" ? 0 : 1);
  // Slurm takes a time of day in a query to be today's, even if it is yet to come.
  if (dayText === "") return inDays(tense === "future" && inDays(0) < now ? 1 : 0);
  const day = readDay(dayText);
  if (day === undefined) return undefined;
  const thisYear = at(now.getFullYear(), day.month, day.day);
  const isOtherYear =
    step * (thisYear.getTime() - (tense === "future" ? now : inDays(0)).getTime()) < 0;
  const moment = at(day.year ?? now.getFullYear() + (isOtherYear ? step : 0), day.month, day.day);
  return moment.getMonth() === day.month - 1 && moment.getDate() === day.day ? moment : undefined;
}

function hourOf(hour: number, half: string | undefined): number {
  if (half === undefined) return hour;
  return hour > 12 ? Infinity : (hour % 12) + (half === "pm" ? 12 : 0);
}

function readDay(text: string): Day | undefined {
  const iso = /^(\d{4})-(\d\d?)-(\d\d?)$/.exec(text);
  if (iso) return { year: Number(iso[1]), month: Number(iso[2]), day: Number(iso[3]) };
  const [found, month, day, year] =
    /^(\d\d)(\d\d)(\d\d)?$/.exec(text) ?? /^(\d\d?)[/.](\d\d?)(?:[/.](\d\d))?$/.exec(text) ?? [];
  if (!found) return undefined;
  return { year: year ? 2000 + Number(year) : undefined, month: Number(month), day: Number(day) };
}
