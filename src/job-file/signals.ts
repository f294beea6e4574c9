/** Signals as people type them: `USR1`, `SIGUSR1` or `10`. */
import { SIGNAL_TARGETS, SIGNALS, type Signal, type Warning } from "../protocol/signals.ts";
import { formatDuration } from "../protocol/time.ts";
import { InputError, quote } from "./errors.ts";
import { parsePositiveDuration } from "./units.ts";

export function parseSignal(typed: string): Signal {
  const text = typed.trim().toUpperCase();
  const signal = /^\d+$/.test(text)
    ? SIGNALS[Number(text) - 1]
    : SIGNALS.find((name) => name === text || name === `SIG${text}`);
  if (signal !== undefined) return signal;
  throw new InputError(`${quote(typed)} is not a signal; write one like USR1, SIGTERM or 15`);
}

/** From `USR1@5m`, or `all:USR1@5m` for other processes than the first. */
export function parseWarning(text: string): Warning {
  const [, target = "first", signal, before = ""] = /^(?:(\w+):)?([^@:]+)@(.+)$/.exec(text) ?? [];
  const to = SIGNAL_TARGETS.find((one) => one === target);
  if (signal === undefined || to === undefined)
    throw new InputError(`${quote(text)} is not SIGNAL@DURATION, as in USR1@5m or all:USR1@5m`);
  return { signal: parseSignal(signal), to, beforeMs: parsePositiveDuration(before) };
}

export function formatWarning({ signal, to, beforeMs }: Warning): string {
  return `${to}:${signal}@${formatDuration(beforeMs)}`;
}
