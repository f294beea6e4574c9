/** The flags that `up` shares with the services that it starts. */
import type { Policy } from "../actors/settings.ts";
import { ALLOCATOR_DEFAULTS, type PriorityWeights } from "../allocator/settings.ts";
import { InputError, quote } from "../job-file/errors.ts";
import {
  parseDuration,
  parseInteger,
  parsePositiveAmount,
  parsePositiveDuration,
} from "../job-file/units.ts";
import { SCALE } from "../protocol/resources.ts";
import type { Scheduling } from "../services/options.ts";
import { readFlag } from "./flags.ts";

const MAX_PORT = 65_535;

export interface MasterFlags {
  readonly port?: string;
  readonly mesosPort?: string;
  readonly mesosNoAuth?: boolean;
  readonly policy?: Policy;
  readonly offerTimeout?: string;
  readonly agentLostAfter?: string;
  readonly localityWait?: string;
  readonly priorityWeights?: string;
  readonly maxLostWork?: string;
  readonly interactiveShare?: string;
  readonly nats?: string;
}

export function readMasterFlags(
  flags: MasterFlags,
): Scheduling & { port: number | undefined; nats: string | undefined } {
  if (flags.mesosNoAuth && flags.mesosPort === undefined) {
    throw new InputError("--mesos-no-auth: goes with --mesos-port");
  }
  return {
    port: readFlag("--port", flags.port, parsePort),
    mesosPort: readFlag("--mesos-port", flags.mesosPort, parsePort),
    // The port given alone asks for tokens again, whatever was stored.
    mesosNoAuth: flags.mesosPort === undefined ? undefined : flags.mesosNoAuth === true,
    policy: flags.policy,
    offerTimeoutMs: readFlag("--offer-timeout", flags.offerTimeout, parsePositiveDuration),
    agentLostAfterMs: readFlag("--agent-lost-after", flags.agentLostAfter, parsePositiveDuration),
    localityWaitMs: readFlag("--locality-wait", flags.localityWait, parseDuration),
    priorityWeights: readFlag("--priority-weights", flags.priorityWeights, parseWeights),
    maxLostWorkMs: readFlag("--max-lost-work", flags.maxLostWork, parseDuration),
    interactiveShare: readFlag("--interactive-share", flags.interactiveShare, parseShare),
    nats: flags.nats,
  };
}

function parsePort(text: string): number {
  return parseInteger(text, 0, MAX_PORT);
}

const DECIMAL = /^(?:\d{1,9}(?:\.\d*)?|\.\d+)$/;

function parseWeights(text: string): PriorityWeights {
  const words = text.split(",").map((word) => word.trim());
  const published = ALLOCATOR_DEFAULTS.priorityWeights;
  if (words.length === published.length && words.every((word) => DECIMAL.test(word))) {
    return words.map(Number) as unknown as PriorityWeights;
  }
  throw new InputError(`must be seven numbers, none negative, like ${published.join(",")}`);
}

function parseShare(text: string): number {
  const digits = text.trim().replace(/%$/, "");
  const share = Number(digits) / (text.includes("%") ? 100 : 1);
  if (DECIMAL.test(digits) && share <= 1) return share;
  throw new InputError(`${quote(text)} is not a part from 0 to 1, like 0.25 or 25%`);
}

export interface CapacityFlags {
  readonly cpus?: string;
  readonly mem?: string;
}

export function readCapacity(flags: CapacityFlags): Record<"cpus" | "mem", number | undefined> {
  const quantity = (name: "cpus" | "mem") =>
    readFlag(`--${name}`, flags[name], (text) => parsePositiveAmount(name, text) / SCALE);
  return { cpus: quantity("cpus"), mem: quantity("mem") };
}
