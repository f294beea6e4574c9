/** From a component's keys to its spec: the defaults, and the checks between keys. */

import { posix } from "node:path";
import { hasShare } from "../protocol/gpu-room.ts";
import type { ComponentSpec, Constraints } from "../protocol/job-spec.ts";
import { type Resources, SCALE } from "../protocol/resources.ts";
import { checkKeys, checkPorts } from "./application.ts";
import { InputError, quote, within } from "./errors.ts";
import { filesOf } from "./files.ts";
import { inheritedVariables } from "./inherited.ts";
import type { Fields } from "./keys.ts";
import { readPorts } from "./network.ts";
import { routeOf } from "./route.ts";
import { secretsOf } from "./secrets.ts";

const DEFAULT_GRACE_MS = 10_000;
/** How a spec names the sandbox of a container. */
export const CONTAINER_SANDBOX = ".";

/** What a job takes from the process that submits it. Over HTTP there is none. */
export interface Submitter {
  /** Where tasks run by default, and what a relative `cwd` starts from. */
  readonly cwd?: string | undefined;
  readonly env?: Readonly<Record<string, string | undefined>> | undefined;
  /** These win over the job's own keys, in every component. */
  readonly overrides?: Fields | undefined;
}

export function buildComponent(
  name: string,
  own: Fields,
  submitter: Submitter,
  isApplication: boolean,
): ComponentSpec {
  const { overrides = {} } = submitter;
  const fields = merge(own, overrides);
  checkKeys(fields, isApplication);
  const files = filesOf(own, overrides, submitter.cwd);
  // What is sent is in the sandbox, and the submitter's directory may well not be on the agent.
  if (files.send) fields.cwd ??= "sandbox";
  const cwd = cwdOf(fields, submitter.cwd);
  const spec: ComponentSpec = {
    name,
    ...commandOf(fields),
    resources: { cpus: SCALE, ...resourcesOf(own), ...resourcesOf(overrides) },
    ...tasksOf(fields),
    gang: Boolean(fields.gang),
    require: { ...own.require, ...overrides.require },
    prefer: { ...own.prefer, ...overrides.prefer },
    retries: fields.retries ?? 0,
    graceMs: fields.grace ?? DEFAULT_GRACE_MS,
    after: own.after ?? [],
    afterAny: own.afterAny ?? [],
    env: envOf(fields, submitter.env, cwd),
    ...files,
    ...defined<Partial<ComponentSpec>>({
      gpuType: fields.gpuType,
      maxPerAgent: fields.maxPerAgent,
      secrets: secretsOf({ ...own.secrets, ...overrides.secrets }, fields.env),
      timeLimitMs: fields.timeLimit,
      onPreempt: fields.onPreempt,
      exclude: excludedBy(own, overrides),
      whole: fields.exclusive ? "agent" : fields.mem === "all" ? "mem" : undefined,
      spread: fields.spread,
      warn: fields.warn,
      requeue: fields.requeue,
      umask: fields.umask,
      limits: fields.limits,
      append: fields.append,
      cwd,
      stdout: fields.stdout,
      stderr: fields.stderr,
      image: fields.image,
      ports: fields.ports,
      slurm: fields.slurm || undefined,
      slurmOptions: fields.slurmOptions,
      service: fields.service || undefined,
      calls: fields.calls?.length ? fields.calls : undefined,
      ready: fields.ready,
      update: fields.update,
      volumes: fields.volumes?.length ? fields.volumes : undefined,
      route: fields.route && routeOf(fields.route, fields.ports),
    }),
  };
  // What came with the submitter's whole environment gives way.
  for (const variable in spec.secrets) delete spec.env[variable];
  checkPorts(spec, isApplication);
  checkControls(spec);
  checkGpus(spec);
  return spec;
}

/** The codec would turn a key that is there, but undefined, into null. */
export function defined<Value extends object>(value: Value): Partial<Value> {
  const kept: Partial<Value> = {};
  for (const key in value) if (value[key] !== undefined) kept[key] = value[key];
  return kept;
}

function merge(own: Fields, overrides: Fields): Fields {
  const fields = { ...own, ...overrides };
  if (own.env && overrides.env) fields.env = new Map([...own.env, ...overrides.env]);
  if (own.ports && overrides.ports) fields.ports = readPorts({ ...own.ports, ...overrides.ports });
  if (overrides.array || overrides.entries || overrides.gang) {
    // Another way of counting tasks takes the place of the file's.
    fields.array = overrides.array;
    fields.entries = overrides.entries;
    fields.count = undefined;
    fields.gang = overrides.gang ?? Boolean(own.gang);
  }
  return fields;
}

/** A flag excludes more, and never lets in what the file keeps out. */
function excludedBy(...sources: Fields[]): Constraints | undefined {
  const all: Constraints = {};
  for (const [name, values] of sources.flatMap(({ exclude = {} }) => Object.entries(exclude)))
    all[name] = [...new Set([...(all[name] ?? []), ...values])];
  return Object.keys(all).length > 0 ? all : undefined;
}

function checkControls(spec: ComponentSpec): void {
  const { warn, timeLimitMs = Infinity, slurm, spread, gang, entries, image, onPreempt } = spec;
  // Slurm takes such a script, and warns it soon after its start.
  if (warn && warn.beforeMs >= timeLimitMs && !slurm)
    throw new InputError("must be shorter than the time limit", ["warn"]);
  if (!spread) return;
  if (!slurm || !gang || entries)
    throw new InputError("is for a Slurm script, whose ranks are given as gang", ["spread"]);
  if (onPreempt === "checkpoint" || (image && (onPreempt ?? "auto") === "auto"))
    throw new InputError("cannot go with checkpoints, which need the same tasks again", ["spread"]);
}

function checkGpus({ resources, gpuType, spread }: ComponentSpec): void {
  if (gpuType && !resources.gpus)
    throw new InputError("needs a number of GPUs too, like --gpus 1", ["gpuType"]);
  if (spread && hasShare(resources))
    throw new InputError("must be whole for ranks that spread over agents", ["gpus"]);
}

function commandOf(fields: Fields): Pick<ComponentSpec, "command" | "script" | "replace"> {
  const { command, script, args, replace } = fields;
  if (script && command) {
    throw new InputError("cannot go with script, whose arguments go in args", ["command"]);
  }
  if (args && !script) throw new InputError("is for a script; list them in command", ["args"]);
  if (!script && !command && !fields.image) {
    throw new InputError('"command" is missing: there is nothing to run');
  }
  const words = typeof command === "string" ? ["sh", "-c", command] : (command ?? args ?? []);
  if (replace !== undefined) {
    const refuse = (problem: string) => new InputError(problem, ["replace"]);
    if (!fields.entries) throw refuse("needs entries (--each-line) to put in the marker's place");
    if (typeof command === "string") {
      throw refuse('would let a shell run the entries; make command a list, or use "$ALLOT_ENTRY"');
    }
    if (!words.some((word) => word.includes(replace))) {
      throw refuse(`no argument of the command holds ${quote(replace)}`);
    }
  }
  return { command: words, ...defined({ script, replace }) };
}

function resourcesOf({ cpus, mem, gpus, resources = {} }: Fields): Resources {
  const named = defined({ cpus, mem: mem === "all" ? undefined : mem, gpus });
  for (const name in named) {
    if (name in resources) throw new InputError("is also given among the resources", [name]);
  }
  return { ...named, ...resources };
}

function tasksOf(fields: Fields): Pick<ComponentSpec, "indices" | "maxRunning" | "entries"> {
  const { array, entries, count, gang } = fields;
  const gangSize = typeof gang === "number" ? gang : undefined;
  const [first, second] = Object.keys(defined({ array, entries, count, gang: gangSize }));
  if (second !== undefined) {
    const other = first === "entries" ? "entries (--each-line)" : first;
    throw new InputError(`cannot go with ${other}: both say how many tasks there are`, [second]);
  }
  if (array && gang) {
    throw new InputError("cannot go with array, as ranks run from 0; use count", ["gang"]);
  }
  if (array) return array;
  const tasks = entries?.length ?? count ?? gangSize ?? 1;
  return { indices: [[0, tasks - 1, 1]], ...defined({ entries }) };
}

function envOf(
  { env, envAll, image }: Fields,
  own: Submitter["env"],
  cwd: string | undefined,
): Record<string, string> {
  if (envAll && !own) {
    throw new InputError("needs a submitting process; list the variables in env", ["envAll"]);
  }
  const inherited = inheritedVariables(own ?? {}, envAll === true, cwd);
  // The submitter's folders are not in the image, which has a PATH of its own.
  if (image) delete inherited.PATH;
  return { ...inherited, ...within("env", () => namedVariables(env, own)) };
}

/** A name without a value takes the submitter's. */
export function namedVariables(env: Fields["env"], own: Submitter["env"]): Record<string, string> {
  const variables: Record<string, string> = {};
  for (const [name, given] of env ?? []) {
    const value = given ?? (own && Object.hasOwn(own, name) ? own[name] : undefined);
    if (value === undefined) {
      throw new InputError(`${name} is not set here; give it a value, as ${name}=VALUE`);
    }
    variables[name] = value;
  }
  return variables;
}

function cwdOf({ cwd, image }: Fields, own: string | undefined): string | undefined {
  if (image) {
    // With none it is the image's, so the sandbox has to be named.
    if (cwd === "sandbox") return CONTAINER_SANDBOX;
    if (cwd === undefined || posix.isAbsolute(cwd)) return cwd;
    throw new InputError('must be an absolute path in the image, or "sandbox"', ["cwd"]);
  }
  if (cwd === undefined) return own;
  if (cwd === "sandbox") return undefined;
  if (posix.isAbsolute(cwd)) return cwd;
  if (own === undefined) throw new InputError('must be an absolute path, or "sandbox"', ["cwd"]);
  return posix.resolve(own, cwd);
}
