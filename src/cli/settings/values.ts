/** How each setting's value is read, whether from a flag, a variable or the file. */

import { isIP } from "node:net";
import type { Lane } from "../../actors/settings.ts";
import { ALLOCATOR_DEFAULTS, POLICIES, type PriorityWeights } from "../../allocator/settings.ts";
import { InputError, quote } from "../../job-file/errors.ts";
import {
  parseDuration,
  parseInteger,
  parseKeyName,
  parsePair,
  parsePositiveAmount,
  parsePositiveDuration,
  parseResourceList,
  parseTotal,
} from "../../job-file/units.ts";
import { isMapping, readBoolean, readFilledText, readText } from "../../job-file/values.ts";
import { valuesOf } from "../../protocol/attributes.ts";
import { add, isNone, NONE, SCALE, toQuantities } from "../../protocol/resources.ts";
import { formatDuration } from "../../protocol/time.ts";
import {
  MAX_LOCAL_AGENTS,
  MAX_LOCAL_MASTERS,
  MAX_PORT,
  NAME,
} from "../../services/settings/options.ts";
import type { SettingKey } from "../../services/settings/table.ts";
import { oneOf } from "../flags.ts";

const MAX_TEXT_CHARS = 4096;
const MAX_LIMIT = 1e9;
const YEAR_MS = 365 * 86_400_000;
const DECIMAL = /^(?:\d{1,9}(?:\.\d*)?|\.\d+)$/;

type Reader = (value: unknown) => unknown;

const single =
  (parse: (text: string) => unknown): Reader =>
  (value) =>
    parse(readFilledText(value, MAX_TEXT_CHARS).trim());

/** A list, or a map as `K=V`, or one text. */
function itemsOf(value: unknown): string[] {
  if (isMapping(value)) return Object.entries(value).map(([k, item]) => `${k}=${readText(item)}`);
  return [value].flat().map((item) => readFilledText(item, MAX_TEXT_CHARS).trim());
}

const listed =
  (parse: (text: string) => unknown): Reader =>
  (value) =>
    parse(itemsOf(Array.isArray(value) ? value : readText(value)).join(","));

const count = (min: number, max: number): Reader => single((text) => parseInteger(text, min, max));
const quantity = (name: string): Reader => single((n) => parsePositiveAmount(name, n) / SCALE);
const duration = (minMs: number, maxMs = Infinity): Reader =>
  single((text) => {
    const ms = parseDuration(text);
    if (ms < minMs) throw new InputError(`must be at least ${formatDuration(minMs)}`);
    if (ms > maxMs) throw new InputError(`must be at most ${formatDuration(maxMs)}`);
    return ms;
  });

export const READERS: Readonly<Record<SettingKey, Reader>> = {
  nats: listed((text) => text),
  host: single(parseHost),
  allowPlaintext: readBoolean,
  agents: count(0, MAX_LOCAL_AGENTS),
  masters: count(1, MAX_LOCAL_MASTERS),
  embedded: readBoolean,
  masterName: single(parseName),
  listen: single(parseHost),
  port: count(0, MAX_PORT),
  mesosPort: count(0, MAX_PORT),
  mesosNoAuth: readBoolean,
  allowAnonymous: readBoolean,
  credentialLifetime: duration(1000, YEAR_MS),
  maxRequestsPerSecond: count(1, MAX_LIMIT),
  maxRequestsAtOnce: count(1, MAX_LIMIT),
  maxStreams: count(1, MAX_LIMIT),
  maxFrameworks: count(1, MAX_LIMIT),
  policy: single(oneOf(POLICIES)),
  offerTimeout: single(parsePositiveDuration),
  agentLostAfter: duration(500),
  localityWait: duration(0),
  priorityWeights: listed(parseWeights),
  maxLostWork: duration(0),
  notifyCommand: single((text) => text.trim()),
  healthCheck: single((text) => text.trim()),
  interactiveShare: single(parseShare),
  cpus: quantity("cpus"),
  mem: quantity("mem"),
  anyUser: readBoolean,
  agentName: single(parseName),
  joinFile: single((text) => text),
  gpus: single((text) => wholeGpus(parseTotal("gpus", text)) / SCALE),
  gpuType: single(parseModel),
  resources: (value) => readNamedResources(itemsOf(value)),
  attributes: (value) => readAttributes(itemsOf(value)),
  lanes: (value) => itemsOf(value).map(parseLane),
  imageCache: single(readBytes),
  fileQuota: single(readBytes),
};

export function parseHost(text: string): string {
  if (isIP(text) !== 0 || /^\w[\w.-]{0,252}$/.test(text)) return text.toLowerCase();
  throw new InputError(`${quote(text)} is not a host name or an IP address; give no port`);
}

function parseName(text: string): string {
  if (NAME.pattern.test(text)) return text;
  throw new InputError(NAME.rule);
}

function parseModel(text: string): string {
  if (/^\w[\w .+-]{0,99}$/.test(text)) return text;
  throw new InputError(`${quote(text)} is not the name of one model, such as a100 or "RTX 4090"`);
}

function parseWeights(text: string): PriorityWeights {
  const words = text.split(",").map((word) => word.trim());
  const published = ALLOCATOR_DEFAULTS.priorityWeights;
  if (words.length === published.length && words.every((word) => DECIMAL.test(word))) {
    return words.map(Number) as unknown as PriorityWeights;
  }
  throw new InputError(`must be seven numbers, none negative, like ${published.join(",")}`);
}

function parseShare(text: string): number {
  const digits = text.replace(/%$/, "");
  const share = Number(digits) / (text.includes("%") ? 100 : 1);
  if (DECIMAL.test(digits) && share <= 1) return share;
  throw new InputError(`${quote(text)} is not a part from 0 to 1, like 0.25 or 25%`);
}

function readNamedResources(items: readonly string[]): Record<string, number> {
  if (items.length === 0) return {};
  const resources = parseResourceList(items.join(","));
  const builtIn = ["cpus", "mem", "gpus"].find((name) => name in resources);
  if (builtIn) throw new InputError(`${builtIn} has a setting of its own, --${builtIn}`);
  return toQuantities(resources);
}

function readAttributes(items: readonly string[]): Record<string, string> {
  const attributes: Record<string, string> = {};
  for (const item of items) {
    const [typed, text] = parsePair(item, "rack=a");
    const [key, value] = [parseKeyName(typed), text.trim()];
    if (key === "name") throw new InputError("name is always the agent's own; set it with --name");
    if (key in attributes) throw new InputError(`${key} is given twice`);
    const values = valuesOf(value).map((one) => one.trim());
    if (values.includes("")) throw new InputError(`${key} needs a value, or several like a,b`);
    // Otherwise `rack=a,zone=b` would give one attribute where two were meant.
    if (values.slice(1).some((one) => one.includes("=")))
      throw new InputError("give each key on its own");
    attributes[key] = [...new Set(values)].join(",");
  }
  return attributes;
}

function wholeGpus(amount: number): number {
  if (amount % SCALE === 0) return amount;
  throw new InputError(`an agent's GPUs are whole, and ${amount / SCALE} is not`);
}

/** Resources hold no colon, though a duration may. */
function parseLane(text: string): Lane {
  const at = text.indexOf(":");
  if (at < 0) throw new InputError(`${quote(text)} is not RESOURCES:DURATION, as in cpus=1:30s`);
  const resources = add(NONE, parseResourceList(text.slice(0, at)));
  wholeGpus(resources.gpus ?? 0);
  if (isNone(resources)) throw new InputError("must keep more than nothing");
  return { resources, maxDurationMs: parsePositiveDuration(text.slice(at + 1)) };
}

function readBytes(text: string): number {
  return Math.round((parsePositiveAmount("mem", text) / SCALE) * 2 ** 20);
}
