/** Checks options, and decides which changes a stored cluster can take. */
import type { Settings } from "../state/folder.ts";
import {
  type AgentOptions,
  type LocalProcess,
  MAX_LOCAL_AGENTS,
  MAX_PORT,
  NAME,
  ServiceError,
  type UpOptions,
} from "./options.ts";
import { type Row, settingsOf } from "./table.ts";

/** Thousandths of this still add up exactly over thousands of agents. */
const MAX_AMOUNT = 1e9;

const RANGES = [
  { key: "agents", min: 0, max: MAX_LOCAL_AGENTS, whole: true },
  { key: "cpus", min: 0.001, max: MAX_AMOUNT, whole: false },
  { key: "mem", min: 0.001, max: MAX_AMOUNT, whole: false },
] as const;

/** Of what a program can give as a number, past the readers of text. */
export function checkSize(options: UpOptions): void {
  for (const { key, min, max, whole } of RANGES) {
    const value = options[key];
    if (value === undefined) continue;
    const isNumber = typeof value === "number" && (!whole || Number.isInteger(value));
    if (isNumber && value >= min && value <= max) continue;
    const kind = whole ? "a whole number" : "a number";
    throw new ServiceError(
      "usage",
      `--${key} must be ${kind} from ${min} to ${max}, not ${value}.`,
    );
  }
}

export function checkName(name: string): void {
  if (!NAME.pattern.test(name)) throw new ServiceError("usage", `--name ${NAME.rule}`);
}

/** While it runs, the setting cannot change. */
function holds({ kind }: LocalProcess, { key, of }: Row): boolean {
  if (kind === "embedded") return true;
  if (kind === "master") return key === "masters" || of.includes("master");
  return (kind === "agent" || kind === "executor") && (key === "agents" || of.includes("agent"));
}

/** `stored` with the options that were given. More agents and masters can join at any time. */
export function applyOptions(
  stored: Settings,
  options: UpOptions,
  running: readonly LocalProcess[],
): Settings {
  // The choice of bus is kept apart.
  const given = settingsOf("up").flatMap((row) => {
    const field = row.field as keyof UpOptions;
    const value = options[field];
    const isSame = value === undefined || String(value) === String(stored[field] ?? false);
    return isSame || field === "nats" || field === "embedded" ? [] : [{ row, field, value }];
  });
  const changes = Object.fromEntries(given.map(({ field, value }) => [field, value]));
  const next: Settings = { ...stored, ...changes };
  for (const { row, field } of given) {
    const grows = (field === "agents" || field === "masters") && next[field] > stored[field];
    if (!running.some((each) => holds(each, row) && (!grows || each.kind === "embedded"))) continue;
    throw new ServiceError(
      "usage",
      `${row.flag} differs from the running cluster's. Run "allot down" first, then this again.`,
    );
  }
  if (next.port + next.masters - 1 > MAX_PORT) {
    throw new ServiceError(
      "usage",
      `--port: ${next.masters} masters need that many ports from it.`,
    );
  }
  return next;
}

/** What the agents of a local cluster take of its settings. */
export function agentOptions(settings: Settings): AgentOptions {
  const { cpus, mem, anyUser, healthCheck, host, allowPlaintext } = settings;
  return { cpus, mem, anyUser, healthCheck, host, allowPlaintext };
}

/** Those of an agent's settings that its executor keeps from its start, as one text to compare. */
export function executorSettings(options: AgentOptions): string {
  const { anyUser = false, allowPlaintext = false, host, imageCacheBytes } = options;
  return JSON.stringify({ anyUser, allowPlaintext, host, imageCacheBytes });
}

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index + 1}`);
}

/** The batch framework's schedulers: one, and its standbys. */
export function schedulerNames(count: number): string[] {
  return numbered("batch", count).with(0, "batch");
}

export function checkEmbedded({ masters, agents }: Settings): void {
  if (masters > 1) {
    throw new ServiceError(
      "usage",
      "--masters: an embedded cluster has one master. Several need nats-server.",
    );
  }
  if (agents === 0) {
    throw new ServiceError("usage", "--agents: an embedded cluster needs at least one.");
  }
}
