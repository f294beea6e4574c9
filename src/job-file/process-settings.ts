/** The umask and the resource limits that a task starts with. */
import { LIMIT_NAMES, type Limits } from "../protocol/limits.ts";
import { InputError, quote, within } from "./errors.ts";
import { parseInteger } from "./units.ts";
import { readPairs, readText } from "./values.ts";

export function readUmask(value: unknown): number {
  if (typeof value === "string" && /^0?[0-7]{1,3}$/.test(value)) return Number.parseInt(value, 8);
  throw new InputError('must be octal digits, as text, like "027"');
}

export function formatUmask(umask: number): string {
  return umask.toString(8).padStart(3, "0");
}

export function readLimits(value: unknown): Limits {
  const limits: Limits = {};
  for (const [typed, amount] of readPairs(value, "nofile=4096")) {
    const name = LIMIT_NAMES.find((one) => one === typed.toLowerCase());
    if (!name) throw new InputError(`${quote(typed)} is not one of ${LIMIT_NAMES.join(", ")}`);
    limits[name] = within(typed, () => {
      const text = readText(amount);
      return text === "unlimited" ? null : parseInteger(text, 0, Number.MAX_SAFE_INTEGER);
    });
  }
  return limits;
}

export function formatLimits(limits: Limits): Record<string, number | "unlimited"> {
  return Object.fromEntries(Object.entries(limits).map(([name, n]) => [name, n ?? "unlimited"]));
}
