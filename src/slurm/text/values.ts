/** Times and sizes, as Slurm prints them. */
import strftime from "strftime";

const two = (n: number): string => `${n}`.padStart(2, "0");
const DAY_MS = 86_400_000;

/** `1-02:03:04`, or `02:03:04`. */
export function clock(seconds: number): string {
  const whole = Math.max(0, Math.floor(seconds));
  const days = Math.floor(whole / 86_400);
  const time = [Math.floor(whole / 3600) % 24, Math.floor(whole / 60) % 60, whole % 60].map(two);
  return `${days > 0 ? `${days}-` : ""}${time.join(":")}`;
}

/** `1-02:03:04`, `2:03:04` or `3:04`. */
export function shortClock(seconds: number): string {
  return clock(seconds).replace(/^(00:)?0?/, "");
}

/** Of CPU time: `02:03:04`, or under an hour `03:04.567`. */
export function fineClock(seconds: number): string {
  const ms = Math.round(seconds * 1000);
  if (ms === 0 || ms >= 3_600_000) return clock(seconds);
  return `${clock(ms / 1000).slice(3)}.${`${ms % 1000}`.padStart(3, "0")}`;
}

/** In local time, and in the user's `SLURM_TIME_FORMAT`. */
export function timestamp(wallMs: number | undefined, otherwise: string): string {
  if (wallMs === undefined) return otherwise;
  const date = new Date(wallMs);
  const format = process.env.SLURM_TIME_FORMAT;
  if (format === "relative") return strftime(relativeFormat(date), date);
  return strftime(format?.includes("%") ? format : "%Y-%m-%dT%H:%M:%S", date);
}

function relativeFormat(date: Date): string {
  const midnight = (of: Date): number => new Date(of).setHours(0, 0, 0, 0);
  const days = Math.round((midnight(date) - midnight(new Date())) / DAY_MS);
  if (Math.abs(days) <= 1) return ["Ystday %H:%M", "%H:%M:%S", "Tomorr %H:%M"][days + 1] ?? "";
  if (Math.abs(days) > 365) return "%-d %b %Y";
  return days > 0 && days <= 6 ? "%a %H:%M" : "%-d %b %H:%M";
}

/** The line above a long listing. */
export const dateLine = (): string => strftime("%a %b %d %H:%M:%S %Y");

export const UNITS = "KMGTP";

/** In `unit`, or else in the largest that leaves a whole number or a half. */
export function memory(mib: number, unit?: string): string {
  if (mib === 0) return "0";
  let at = unit === undefined ? 1 : UNITS.indexOf(unit);
  let amount = mib * 1024 ** (1 - at);
  for (; unit === undefined && amount >= 1024 && amount % 512 === 0 && at < 4; at++) amount /= 1024;
  return `${Number.isInteger(amount) ? amount : amount.toFixed(2)}${UNITS[at]}`;
}

export interface Amounts {
  readonly cpus: number;
  /** MiB. */
  readonly mem: number;
  readonly gpus: number;
  readonly nodes?: number;
  readonly billing?: number;
}

/** Slurm's list of "trackable resources", like `cpu=2,mem=2G,node=1`. Zeros are left out. */
export function tres({ cpus, mem, gpus, nodes, billing }: Amounts, unit?: string): string[] {
  const amounts = {
    cpu: cpus,
    mem: mem && memory(mem, unit),
    node: nodes,
    billing,
    "gres/gpu": gpus,
  };
  return Object.entries(amounts).flatMap(([name, amount]) => (amount ? `${name}=${amount}` : []));
}
