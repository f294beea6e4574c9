/** The flags that `up` shares with the services that it starts. */
import type { Policy } from "../actors/settings.ts";
import { parseInteger, parsePositiveAmount, parsePositiveDuration } from "../job-file/units.ts";
import { SCALE } from "../protocol/resources.ts";
import type { Scheduling } from "../services/options.ts";
import { readFlag } from "./flags.ts";

const MAX_PORT = 65_535;

export interface MasterFlags {
  readonly port?: string;
  readonly policy?: Policy;
  readonly offerTimeout?: string;
  readonly agentLostAfter?: string;
  readonly nats?: string;
}

export function readMasterFlags(
  flags: MasterFlags,
): Scheduling & { port: number | undefined; nats: string | undefined } {
  return {
    port: readFlag("--port", flags.port, (text) => parseInteger(text, 0, MAX_PORT)),
    policy: flags.policy,
    offerTimeoutMs: readFlag("--offer-timeout", flags.offerTimeout, parsePositiveDuration),
    agentLostAfterMs: readFlag("--agent-lost-after", flags.agentLostAfter, parsePositiveDuration),
    nats: flags.nats,
  };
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
