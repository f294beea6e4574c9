import { isIP } from "node:net";
import type { Lane } from "../../actors/settings.ts";
import { localDir } from "../../client/locate.ts";
import { InputError, quote } from "../../job-file/errors.ts";
import {
  parseAmount,
  parseKeyName,
  parsePair,
  parsePositiveAmount,
  parsePositiveDuration,
  parseResourceList,
} from "../../job-file/units.ts";
import { add, isNone, NONE, SCALE, toQuantities } from "../../protocol/resources.ts";
import { runAgent, runFramework, runMaster } from "../../services/foreground.ts";
import type { BuiltIn } from "../../services/options.ts";
import { readFlag } from "../flags.ts";
import {
  type CapacityFlags,
  type MasterFlags,
  readCapacity,
  readMasterFlags,
} from "../service-flags.ts";

export function startMaster(_: string[], flags: MasterFlags & { name?: string }): Promise<void> {
  return runMaster(localDir(), { ...readMasterFlags(flags), name: flags.name });
}

export function startFramework([name]: string[], { nats }: { nats?: string }): Promise<void> {
  return runFramework(localDir(), { framework: name as BuiltIn, nats });
}

interface AgentFlags extends CapacityFlags {
  readonly name?: string;
  readonly host?: string;
  readonly gpus?: string;
  readonly resource?: string[];
  readonly attribute?: string[];
  readonly imageCache?: string;
  readonly lane?: string[];
  readonly nats?: string;
}

export function startAgent(_: string[], flags: AgentFlags): Promise<void> {
  return runAgent(localDir(), {
    ...readCapacity(flags),
    name: flags.name,
    host: readFlag("--host", flags.host, readHost),
    gpus: readFlag("--gpus", flags.gpus, (text) => parseAmount("gpus", text) / SCALE),
    resources: readFlag("--resource", flags.resource, readNamedResources),
    attributes: readFlag("--attribute", flags.attribute, readAttributes),
    imageCacheBytes: readFlag("--image-cache", flags.imageCache, readBytes),
    lanes: readFlag("--lane", flags.lane, (lanes) => lanes.map(readLane)),
    nats: flags.nats,
  });
}

function readBytes(text: string): number {
  return Math.round((parsePositiveAmount("mem", text) / SCALE) * 2 ** 20);
}

function readHost(text: string): string {
  if (isIP(text) !== 0 || /^\w[\w.-]{0,252}$/.test(text)) return text;
  throw new InputError(`${quote(text)} is not a host name or an IP address; give no port`);
}

function readNamedResources(items: readonly string[]): Record<string, number> {
  const resources = parseResourceList(items.join(","));
  const builtIn = ["cpus", "mem", "gpus"].find((name) => name in resources);
  if (builtIn) throw new InputError(`${builtIn} has a flag of its own, --${builtIn}`);
  return toQuantities(resources);
}

function readAttributes(items: readonly string[]): Record<string, string> {
  const attributes: Record<string, string> = {};
  for (const item of items) {
    const [typed, text] = parsePair(item, "rack=a");
    const [key, value] = [parseKeyName(typed), text.trim()];
    if (key === "name") throw new InputError("name is always the agent's own; set it with --name");
    if (key in attributes) throw new InputError(`${key} is given twice`);
    // In --require, a comma parts the values that will do.
    if (value === "" || value.includes(",")) {
      throw new InputError(`${key} needs one value, with no comma; repeat the flag for more keys`);
    }
    attributes[key] = value;
  }
  return attributes;
}

/** Resources hold no colon, though a duration may. */
function readLane(text: string): Lane {
  const at = text.indexOf(":");
  if (at < 0) throw new InputError(`${quote(text)} is not RESOURCES:DURATION, as in cpus=1:30s`);
  const resources = add(NONE, parseResourceList(text.slice(0, at)));
  if (isNone(resources)) throw new InputError("must keep more than nothing");
  return { resources, maxDurationMs: parsePositiveDuration(text.slice(at + 1)) };
}
