/** Checks options, and decides which changes a stored cluster can take. */
import { MASTER_DEFAULTS, type MasterSettings, POLICIES } from "../actors/settings.ts";
import type { Settings } from "./folder.ts";
import {
  type BuiltIn,
  type LocalProcess,
  MAX_LOCAL_AGENTS,
  MAX_LOCAL_MASTERS,
  type Scheduling,
  ServiceError,
  type UpOptions,
} from "./options.ts";

export const LOOPBACK = "127.0.0.1";

const MAX_PORT = 65_535;
/** Thousandths of this still add up exactly over thousands of agents. */
const MAX_AMOUNT = 1e9;

interface Rule {
  readonly flag: string;
  readonly range?: readonly [min: number, max: number];
  readonly whole?: true;
  /** While one of these runs, the setting cannot change. */
  readonly heldBy: readonly LocalProcess["kind"][];
}

const AGENTS = ["agent", "executor", "embedded"] as const;
const MASTERS = ["master", "embedded"] as const;

const RULES: Readonly<Record<keyof Settings, Rule>> = {
  agents: { flag: "--agents", range: [0, MAX_LOCAL_AGENTS], whole: true, heldBy: AGENTS },
  cpus: { flag: "--cpus", range: [0.001, MAX_AMOUNT], heldBy: AGENTS },
  mem: { flag: "--mem", range: [0.001, MAX_AMOUNT], heldBy: AGENTS },
  masters: { flag: "--masters", range: [1, MAX_LOCAL_MASTERS], whole: true, heldBy: MASTERS },
  port: { flag: "--port", range: [0, MAX_PORT], whole: true, heldBy: MASTERS },
  policy: { flag: "--policy", heldBy: MASTERS },
  offerTimeoutMs: { flag: "--offer-timeout", range: [1, 2 ** 53], heldBy: MASTERS },
  agentLostAfterMs: {
    flag: "--agent-lost-after",
    range: [500, 2 ** 53],
    heldBy: MASTERS,
  },
  priorityWeights: { flag: "--priority-weights", heldBy: MASTERS },
  maxLostWorkMs: { flag: "--max-lost-work", range: [0, 2 ** 53], heldBy: MASTERS },
  interactiveShare: { flag: "--interactive-share", range: [0, 1], heldBy: MASTERS },
  localityWaitMs: { flag: "--locality-wait", range: [0, 2 ** 53], heldBy: MASTERS },
  mesosPort: { flag: "--mesos-port", range: [0, MAX_PORT], whole: true, heldBy: MASTERS },
  mesosNoAuth: { flag: "--mesos-no-auth", heldBy: MASTERS },
};
const KEYS = Object.keys(RULES) as (keyof Settings)[];

export function checkOptions(options: UpOptions): void {
  for (const key of KEYS) {
    const { flag, range, whole } = RULES[key];
    const value = options[key];
    if (value === undefined || !range) continue;
    const [min, max] = range;
    const isNumber = typeof value === "number" && (!whole || Number.isInteger(value));
    if (isNumber && value >= min && value <= max) continue;
    const kind = whole ? "a whole number" : "a number";
    throw new ServiceError("usage", `${flag} must be ${kind} from ${min} to ${max}, not ${value}.`);
  }
  if (options.policy !== undefined && !POLICIES.includes(options.policy)) {
    throw new ServiceError("usage", `--policy must be one of ${POLICIES.join(", ")}.`);
  }
}

/** Names become file names. */
export function checkName(name: string): void {
  if (/^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/.test(name)) return;
  throw new ServiceError(
    "usage",
    "--name must start with a letter or digit, and hold at most 64 letters, digits or . _ -",
  );
}

/** `stored` with the options that were given. More agents and masters can join at any time. */
export function applyOptions(
  stored: Settings,
  options: UpOptions,
  running: readonly LocalProcess[],
): Settings {
  const given = KEYS.filter(
    (key) => options[key] !== undefined && String(options[key]) !== String(stored[key]),
  );
  const next: Settings = { ...stored, ...Object.fromEntries(given.map((k) => [k, options[k]])) };
  for (const key of given) {
    const grows = (key === "agents" || key === "masters") && next[key] > stored[key];
    const holder = running.find(
      ({ kind }) => RULES[key].heldBy.includes(kind) && (!grows || kind === "embedded"),
    );
    if (!holder) continue;
    throw new ServiceError(
      "usage",
      `${RULES[key].flag} differs from the running cluster's. Run "allot down" first, then this again.`,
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

/** `base`, with each of its own keys that `options` gives. */
export function overlay<Base extends object>(
  base: Base,
  options: object,
  keys = Object.keys(base),
): Base {
  const given = Object.entries(options).filter(
    ([key, value]) => value !== undefined && keys.includes(key),
  );
  return { ...base, ...Object.fromEntries(given) };
}

export function masterSettings(scheduling: Scheduling): MasterSettings {
  return overlay(MASTER_DEFAULTS, scheduling);
}

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index + 1}`);
}

/** A built-in framework's schedulers: one, and its standbys. */
export function schedulerNames(framework: BuiltIn, count: number): string[] {
  return numbered(framework, count).with(0, framework);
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
