/** Counts, sizes and durations in Slurm's units. The commands that only list load no more than this. */
import { InputError, quote } from "../errors.ts";

const MIB_IN: Readonly<Record<string, number>> = { k: 2 ** -10, m: 1, g: 2 ** 10, t: 2 ** 20 };

export function readCount(text: string, least = 1): number {
  if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InputError(`${quote(text)} is not a whole number of ${least} or more`);
}

export function readNodes(text: string): { least: number; most: number } {
  const [, first = text, last = first] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  const [least, most] = [readCount(first), readCount(last)];
  if (most < least) throw new InputError(`the range ${text} is reversed`);
  return { least, most };
}

/** A bare number is in MiB. 0 stands for all of a node's memory. */
export function readMiB(text: string): number {
  const [, amount, unit = "m"] = /^(\d{1,12})(?:([kmgt])b?)?$/.exec(text.toLowerCase()) ?? [];
  if (amount === undefined) throw new InputError(`${quote(text)} is not a size like 500 or 4G`);
  return Math.ceil(Number(amount) * (MIB_IN[unit] ?? 1));
}

/** Rounded up to whole minutes. 0 is no limit. */
export function readMinutes(text: string): number {
  if (/^(-1|infinite|unlimited)$/i.test(text)) return 0;
  const [, days, clock] = /^(?:(\d{1,6})-)?(\d{1,8}(?::\d{1,8}){0,2})$/.exec(text) ?? [];
  if (clock === undefined) {
    throw new InputError(`${quote(text)} is none of M, M:S, H:M:S, D-H, D-H:M and D-H:M:S`);
  }
  const parts = clock.split(":").map(Number);
  const startsAtHours = days !== undefined || parts.length === 3;
  const [hours = 0, minutes = 0, seconds = 0] = startsAtHours ? parts : [0, ...parts];
  return (Number(days ?? 0) * 24 + hours) * 60 + minutes + Math.ceil(seconds / 60);
}

/** A larger niceness is a lower priority. */
export function readNice(text: string): number {
  if (/^(-?\d{1,9})?$/.test(text)) return 0 - Number(text || 100);
  throw new InputError(`${quote(text)} is not a whole number`);
}
