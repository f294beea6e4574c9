import { span } from "../../src/cli/display/words.ts";
import type { Quantities } from "../../src/protocol/resources.ts";

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SHORT_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function number(value: number): string {
  return NUMBER.format(value);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Such as `a, b and 3 more`. */
export function listed(names: readonly string[], most: number): string {
  const more = names.length > most ? ` and ${number(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + more;
}

/** False if all are shown. */
export function partOf(shown: number, all: number): string | false {
  return shown < all && `${number(shown)} of ${number(all)}`;
}

export function percent(part: number): string {
  // Among a hundred roles, most have less than one.
  if (part > 0 && part < 0.0001) return "<0.01%";
  return `${part < 0.01 ? number(part * 100) : Math.round(part * 100)}%`;
}

export function memory(mib: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, mib)) / 10));
  return `${SHORT_NUMBER.format(mib / 1024 ** power)} ${"MGTP"[power]}iB`;
}

export function bytes(count: number): string {
  return count < 2 ** 20 ? `${SHORT_NUMBER.format(count / 1024)} KiB` : memory(count / 2 ** 20);
}

const RESOURCE_TITLES = new Map([
  ["cpus", "CPUs"],
  ["mem", "Memory"],
  ["gpus", "GPUs"],
]);

export function resourceTitle(resource: string): string {
  return RESOURCE_TITLES.get(resource) ?? resource;
}

/** For where the resource is named already. */
export function quantity(resource: string, value: number): string {
  if (resource === "mem") return value === 0 ? "0" : memory(value);
  return number(value);
}

export function amount(resource: string, value: number): string {
  if (resource === "cpus") return counted(value, "CPU");
  if (resource === "gpus") return counted(value, "GPU");
  return resource === "mem" ? memory(value) : `${number(value)} ${resource}`;
}

/** Those that are not zero, the usual ones first. */
export function resourcesOf(quantities: Quantities): string[] {
  const names = new Set([...RESOURCE_TITLES.keys(), ...Object.keys(quantities)]);
  return [...names].filter((name) => quantities[name]);
}

export function amounts(quantities: Quantities | null): string {
  const all = quantities ?? {};
  const words = resourcesOf(all).map((name) => amount(name, all[name] ?? 0));
  return words.join(" · ") || "–";
}

/** With the day, unless it is today, and the year, unless it is this one. */
export function clock(time: string | number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = date.getFullYear() === new Date().getFullYear() ? DAY : DATE;
  return isToday ? CLOCK.format(date) : `${day.format(date)}, ${CLOCK.format(date)}`;
}

export function duration(ms: number): string {
  return span(ms).replace(/(?<=[a-z])(?=\d)/, " ");
}

/** Of a job or a task. `now` is by the cluster's clock, from which the browser's may differ. */
export function ranFor(
  { startedAt, endedAt }: { startedAt: string | null; endedAt: string | null },
  now: string,
): string {
  return startedAt === null ? "–" : duration(Date.parse(endedAt ?? now) - Date.parse(startedAt));
}

/** The gateway's messages start in lower case and have no full stop. */
export function sentence(message: string): string {
  return `${message.charAt(0).toUpperCase()}${message.slice(1).replace(/\.?$/, ".")}`;
}
