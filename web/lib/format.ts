import { span } from "../../src/cli/display/words.ts";
import type { Quantities } from "../../src/protocol/resources.ts";

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SHORT_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export function number(value: number): string {
  return NUMBER.format(value);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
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

/** With the day, unless it is today. */
export function clock(time: string | number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(date) : `${DAY.format(date)}, ${CLOCK.format(date)}`;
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
