/** Every key of a job, with the function that reads its value. Flags are read by the same ones. */

import { APP_TYPES } from "../protocol/applications.ts";
import { PLAIN_NAME, PLAIN_NAME_RULE } from "../protocol/demand.ts";
import type { Constraints } from "../protocol/job-spec.ts";
import { NOTIFY_EVENTS, type NotifyEvent } from "../protocol/job-spec.ts";
import type { Resources } from "../protocol/resources.ts";
import { PREEMPTION_WAYS } from "../protocol/slot.ts";
import { checkTaskCount, parseArray } from "./array.ts";
import { parseBegin } from "./begin.ts";
import { InputError, quote, within } from "./errors.ts";
import { FILE_KEYS } from "./files.ts";
import { readGpuType } from "./gpu-type.ts";
import { foldKey, nearest } from "./nearest.ts";
import { readPorts, readReady } from "./network.ts";
import { readLimits, readUmask } from "./process-settings.ts";
import { readRoute } from "./route.ts";
import { readSecrets } from "./secrets.ts";
import { readUpdate, readVolumes } from "./services.ts";
import { parseWarning } from "./signals.ts";
import {
  parseDuration,
  parseInteger,
  parseKeyName,
  parsePositiveAmount,
  parsePositiveDuration,
  parseResourceName,
} from "./units.ts";
import {
  isMapping,
  type Mapping,
  readBoolean,
  readFilledText,
  readList,
  readPairs,
  readText,
  readWords,
  wrongShape,
} from "./values.ts";

const MAX_SLURM_OPTIONS = 200;
/** They are only shown, in pages of many jobs, so a longer one is cut. */
const MAX_SLURM_OPTION_CHARS = 1024;
const MAX_NAME_CHARS = 256;
const MAX_PATH_CHARS = 4096;
const MAX_RETRIES = 10_000;
const MAX_PRIORITY = 1_000_000_000;
const MAX_DEPENDENCIES = 10_000;
/** Linux starts no program with a longer argument or variable; the rest is room for its name. */
const MAX_ARGUMENT_BYTES = 128 * 1024 - 256;

/** Keys of the whole job. */
const JOB_KEYS = {
  name: (value: unknown) => readFilledText(value, MAX_NAME_CHARS),
  role: readName,
  priority: (value: unknown) => parseInteger(readText(value), -MAX_PRIORITY, MAX_PRIORITY),
  interactive: readBoolean,
  hold: readBoolean,
  shared: readBoolean,
  begin: (value: unknown) => parseBegin(readText(value)),
  afterFailure: readDependencies,
  afterEach: readDependencies,
  afterStart: readDependencies,
  singleton: readBoolean,
  notify: readNotify,
  type: (value: unknown) => readChoice(value, APP_TYPES),
  components: readComponents,
};

/** At the top these name jobs; inside a component, its siblings. */
const ORDER_KEYS = { after: readDependencies, afterAny: readDependencies };

/** Keys of a component. A job of one component may have them at its top. */
const COMPONENT_KEYS = {
  command: (value: unknown) => (Array.isArray(value) ? readProgram(value) : readShellLine(value)),
  script: readScript,
  args: (value: unknown) => readList(value, readArgument),
  cpus: (value: unknown) => parsePositiveAmount("cpus", readText(value)),
  mem: readMem,
  gpus: (value: unknown) => parsePositiveAmount("gpus", readText(value)),
  gpuType: readGpuType,
  resources: readResources,
  array: (value: unknown) => parseArray(readWords(value).join(",")),
  entries: readEntries,
  replace: readMarker,
  count: readCount,
  gang: (value: unknown) => (/^-?\d/.test(readText(value)) ? readCount(value) : readBoolean(value)),
  maxPerAgent: readCount,
  require: readConstraints,
  prefer: readConstraints,
  exclude: readConstraints,
  exclusive: readBoolean,
  spread: readSpread,
  timeLimit: (value: unknown) => parsePositiveDuration(readText(value)),
  retries: (value: unknown) => parseInteger(readText(value), 0, MAX_RETRIES),
  grace: (value: unknown) => parseDuration(readText(value)),
  warn: (value: unknown) => parseWarning(readText(value)),
  requeue: readBoolean,
  umask: readUmask,
  limits: readLimits,
  onPreempt: (value: unknown) => readChoice(value, PREEMPTION_WAYS),
  env: readEnv,
  envAll: readBoolean,
  secrets: readSecrets,
  cwd: (value: unknown) => readFilledText(value, MAX_PATH_CHARS),
  stdout: readOutputPath,
  stderr: readOutputPath,
  append: readBoolean,
  image: readName,
  ...FILE_KEYS,
  ports: readPorts,
  slurm: readBoolean,
  slurmOptions: readSlurmOptions,
  service: readBoolean,
  calls: readDependencies,
  ready: (value: unknown) => readReady(value, readCheckCommand),
  update: readUpdate,
  volumes: readVolumes,
  route: readRoute,
};

/** Words from flags and other schedulers, for which the nearest spelling would mislead. */
const SYNONYMS = new Map([
  ["cmd", "command"],
  ["run", "command"],
  ["memory", "mem"],
  ["cores", "cpus"],
  ["eachline", "entries"],
  ["environment", "env"],
  ["time", "timeLimit"],
  ["timeout", "timeLimit"],
  ["workdir", "cwd"],
  ["output", "stdout"],
  ["dependson", "after"],
  ["replicas", "count"],
  ["instances", "count"],
  ["services", "components"],
  ["healthcheck", "ready"],
  ["container", "image"],
  ["mount", "mounts"],
  ["artifacts", "collect"],
]);

const READERS = { ...JOB_KEYS, ...ORDER_KEYS, ...COMPONENT_KEYS };

export type Key = keyof typeof READERS;
/** What was said, key by key, before defaults and the checks between keys. */
export type Fields = { [Name in Key]?: ReturnType<(typeof READERS)[Name]> };

const KEYS = Object.keys(READERS) as Key[];
const KEYS_BY_FOLD = new Map(KEYS.map((key) => [foldKey(key), key]));

export const isJobKey = (key: string): boolean => Object.hasOwn(JOB_KEYS, key);
export const isComponentKey = (key: string): boolean => Object.hasOwn(COMPONENT_KEYS, key);

function keyFor(typed: string): Key {
  const folded = foldKey(typed);
  const key = KEYS_BY_FOLD.get(folded);
  if (key) return key;
  const meant = SYNONYMS.get(folded) ?? nearest(folded, KEYS);
  throw new InputError(`unknown key; the nearest known one is "${meant}"`, [typed]);
}

export function readFields(mapping: Mapping): Fields {
  const fields: Record<string, unknown> = {};
  for (const [typed, value] of Object.entries(mapping)) {
    // Editors find the schema of a JSON file under that key.
    if (value === undefined || typed === "$schema") continue;
    const key = keyFor(typed);
    if (value === null) continue;
    if (key in fields) throw new InputError(`${key} is given twice`, [typed]);
    fields[key] = within(typed, () => READERS[key](value));
  }
  return fields;
}

function readName(value: unknown): string {
  const name = readText(value);
  if (!PLAIN_NAME.test(name)) throw new InputError(PLAIN_NAME_RULE);
  return name;
}

function readChoice<Choice extends string>(value: unknown, choices: readonly Choice[]): Choice {
  const typed = foldKey(readText(value));
  const choice = choices.find((each) => foldKey(each) === typed);
  if (choice !== undefined) return choice;
  throw wrongShape(`${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`, value);
}

function readNotify(value: unknown): NotifyEvent[] {
  const chosen = readWords(value).map((word) => readChoice(word, NOTIFY_EVENTS));
  return NOTIFY_EVENTS.filter((event) => chosen.includes(event));
}

function readComponents(value: unknown): Mapping {
  if (!isMapping(value)) throw wrongShape("a map from names to components", value);
  return value;
}

function readDependencies(value: unknown): string[] {
  const names = readWords(value);
  if (names.length > MAX_DEPENDENCIES) {
    throw new InputError(`may name at most ${MAX_DEPENDENCIES} others`);
  }
  return names;
}

function readArgument(value: unknown): string {
  const text = readText(value);
  if (Buffer.byteLength(text) > MAX_ARGUMENT_BYTES) {
    throw new InputError(`is over the ${MAX_ARGUMENT_BYTES} bytes that a program can be given`);
  }
  return text;
}

function readProgram(value: unknown): string[] {
  const command = readList(value, readArgument);
  if (!command[0]) throw new InputError("must start with the program to run");
  return command;
}

function readShellLine(value: unknown): string {
  if (isMapping(value)) throw wrongShape("a list of arguments, or a line for the shell", value);
  return readFilledText(readArgument(value), MAX_ARGUMENT_BYTES);
}

function readCheckCommand(value: unknown): string[] {
  return Array.isArray(value) ? readProgram(value) : ["sh", "-c", readShellLine(value)];
}

function readScript(value: unknown): Uint8Array<ArrayBuffer> {
  const bytes = isMapping(value)
    ? Buffer.from(
        within("base64", () => readText(value.base64)),
        "base64",
      )
    : Buffer.from(readText(value));
  if (bytes.toString("latin1", 0, 2) !== "#!") {
    throw new InputError("must start with a line like #!/bin/sh");
  }
  const firstReturn = bytes.indexOf("\r");
  if (firstReturn >= 0 && !bytes.subarray(0, firstReturn).includes("\n")) {
    const kind = bytes.includes("\r\n") ? "Windows" : "CR";
    throw new InputError(`has ${kind} line ends, which break its #! line; convert it to LF`);
  }
  return new Uint8Array(bytes);
}

function readResources(value: unknown): Resources {
  const resources: Record<string, number> = {};
  const items = typeof value === "string" ? value.split(",") : value;
  for (const [typed, amount] of readPairs(items, "licence=1")) {
    const name = parseResourceName(typed);
    if (name in resources) throw new InputError(`${name} is given twice`, [typed]);
    resources[name] = within(typed, () => parsePositiveAmount(name, readText(amount)));
  }
  return resources;
}

function readMem(value: unknown): number | "all" {
  const text = readText(value);
  return text.trim().toLowerCase() === "all" ? "all" : parsePositiveAmount("mem", text);
}

function readSpread(value: unknown): { perAgent: string[] } {
  if (!isMapping(value) || Object.keys(value).some((key) => foldKey(key) !== "peragent"))
    throw wrongShape("a map with perAgent", value);
  const perAgent = readWords(Object.values(value)[0] ?? []).map(parseResourceName);
  if (perAgent.includes("cpus")) throw new InputError("cpus are always for each rank");
  return { perAgent };
}

function readEntries(value: unknown): string[] {
  if (Array.isArray(value)) checkTaskCount(value.length);
  const entries = readList(value, readArgument);
  if (entries.length === 0) throw new InputError("is empty, so there is no task to run");
  return entries;
}

function readMarker(value: unknown): string {
  if (isMapping(value)) throw new InputError(`must be text; in YAML, put quotes around '{}'`);
  return readFilledText(value, MAX_NAME_CHARS);
}

function readCount(value: unknown): number {
  const count = parseInteger(readText(value), 1, Number.MAX_SAFE_INTEGER);
  checkTaskCount(count);
  return count;
}

function readConstraints(value: unknown): Constraints {
  const constraints: Constraints = {};
  for (const [typed, values] of readPairs(value, "rack=a,b")) {
    const name = parseKeyName(typed);
    if (name in constraints) {
      throw new InputError(`${name} is given twice; for any of several values, write ${name}=a,b`);
    }
    constraints[name] = within(name, () => readWords(values));
    if (constraints[name].length === 0) throw new InputError("must not be empty", [name]);
  }
  return constraints;
}

/** A name without a value stands for the submitter's own. */
function readEnv(value: unknown): Map<string, string | undefined> {
  const readItem = (item: unknown): [string, string | undefined] => {
    const text = readArgument(item);
    const at = text.indexOf("=");
    return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
  };
  const env = new Map(
    isMapping(value)
      ? readPairs(value, "").map(([name, text]) => [name, within(name, () => readArgument(text))])
      : readList(Array.isArray(value) ? value : [value], readItem),
  );
  for (const name of env.keys()) {
    if (!isVariableName(name)) throw new InputError(`${quote(name)} cannot name a variable`);
    if (name === "ALLOT_TOKEN") throw new InputError("tasks never get the cluster's token", [name]);
  }
  return env;
}

function readSlurmOptions(value: unknown): Record<string, string> {
  const pairs = readPairs(value, "partition=gpu");
  if (pairs.length > MAX_SLURM_OPTIONS) throw new InputError(`has more than ${MAX_SLURM_OPTIONS}`);
  const shown = (text: unknown): string =>
    readText(text)
      .slice(0, MAX_SLURM_OPTION_CHARS)
      .replace(/\p{Cs}$/u, "");
  return Object.fromEntries(pairs.map(([name, text]) => [readName(name), shown(text)]));
}

export function isVariableName(name: string): boolean {
  return /^[^=\s\p{C}]{1,255}$/u.test(name) && name !== "__proto__";
}

function readOutputPath(value: unknown): string {
  const path = readFilledText(value, MAX_PATH_CHARS);
  const unknown = /\{(?!(?:job|component|index)\})\w+\}/.exec(path);
  if (unknown) throw new InputError(`${quote(unknown[0])} is not {job}, {component} or {index}`);
  return path;
}
