/** A job in users' words, which serve files, flags, HTTP and the library alike, and its spec. */

import {
  type ComponentSpec,
  type DEPENDENCY_KEYS,
  type JobSpec,
  taskCount,
} from "../protocol/job-spec.ts";
import { formatDuration } from "../protocol/time.ts";
import { checkAddresses, checkWaits } from "./application.ts";
import { checkTaskCount, formatArray } from "./array.ts";
import { formatBegin } from "./begin.ts";
import { buildComponent, CONTAINER_SANDBOX, defined, type Submitter } from "./component.ts";
import { InputError, quote, within } from "./errors.ts";
import { spellMount } from "./files.ts";
import { type Fields, isComponentKey, isJobKey, readFields } from "./keys.ts";
import { checkOrder } from "./order.ts";
import { checkOutputs } from "./outputs.ts";
import { formatLimits, formatUmask } from "./process-settings.ts";
import { checkVolumes, withDurationsSpelt } from "./services.ts";
import { formatWarning } from "./signals.ts";
import { spellAmount } from "./units.ts";
import { isMapping, type Mapping, wrongShape } from "./values.ts";

/** Of a job file, a script, a file of entries, and a job as JSON. */
export const MAX_JOB_BYTES = 16 * 2 ** 20;
const MAX_COMPONENTS = 10_000;

type Scalar = string | number | boolean;
type OneOrMore<Item> = Item | readonly Item[];

/** A number of like tasks. */
export interface ComponentFile {
  /** A list is run as it is; a string is run by `sh -c`. */
  command?: string | readonly Scalar[];
  /** In place of `command`: a whole file that starts with `#!`, as text or in base64. */
  script?: string | { base64: string };
  /** The arguments of `script`. */
  args?: readonly Scalar[];
  /** For each task; 1 by default. */
  cpus?: number | string;
  /** Like `512M` or `2G`; or `all` of its agent's. */
  mem?: string;
  /** Whole ones, or a part of one, like 0.25. */
  gpus?: number | string;
  /** The models that will do, like `a100`. */
  gpuType?: OneOrMore<string>;
  resources?: Readonly<Record<string, number | string>>;
  /** Like `1-100:2,200%8`: indices, a step, and at most 8 at once. */
  array?: OneOrMore<string | number>;
  /** One task for each, which finds it in `ALLOT_ENTRY`. */
  entries?: readonly Scalar[];
  /** A marker in the arguments, which the entry takes the place of. */
  replace?: string;
  count?: number;
  /** All tasks start together, or none does. A number also gives the count. */
  gang?: boolean | number;
  maxPerAgent?: number;
  /** Agent attributes, each with the values that will do. */
  require?: Readonly<Record<string, OneOrMore<Scalar>>>;
  prefer?: Readonly<Record<string, OneOrMore<Scalar>>>;
  /** It keeps off agents that have any of these values. */
  exclude?: Readonly<Record<string, OneOrMore<Scalar>>>;
  /** Each task has an agent to itself, with all its resources. */
  exclusive?: boolean;
  /**
   * For a Slurm script: `gang` counts ranks, which go on as many agents as it takes. Resources are
   * for each rank, but for those in `perAgent`.
   */
  spread?: { perAgent?: OneOrMore<string> };
  /** Like `90s`, `1h30m` or `01:30:00`. */
  timeLimit?: string;
  retries?: number;
  /** From SIGTERM to SIGKILL; `10s` by default. */
  grace?: string | 0;
  /** Like `USR1@5m`: a signal for each task, so long before its time limit. */
  warn?: string;
  /** True: a task that is lost runs again, at no retry. False: not even a preempted one does. */
  requeue?: boolean;
  /** In octal, like `"027"`. By default the agent's. */
  umask?: string;
  /** Soft limits by the names of `prlimit`, in seconds, bytes or counts. */
  limits?: Readonly<Record<string, number | "unlimited">>;
  /** How a task makes way for more entitled work. `auto` takes the least lossy way. */
  onPreempt?: "auto" | "suspend" | "checkpoint" | "requeue";
  /** What must succeed first: jobs or, inside `components`, siblings. */
  after?: OneOrMore<string | number>;
  /** What must end first, in any way. */
  afterAny?: OneOrMore<string | number>;
  /** A map, or a list of `K=V` and of names to take from the submitter. */
  env?: Readonly<Record<string, Scalar | undefined>> | readonly string[];
  envAll?: boolean;
  /** By variable, the name of a secret of its user's, or else of its role's. */
  secrets?: Readonly<Record<string, string>>;
  /** A directory on the agent, or `sandbox`. */
  cwd?: string;
  /** A file on the agent; may hold `{job}`, `{component}` and `{index}`. */
  stdout?: string;
  stderr?: string;
  /** Whether to add to those files. By default only a later attempt does. */
  append?: boolean;
  /** Runs it in a container of this image, with the image's own command if none is given. */
  image?: string;
  /** Files and folders to copy into each task's sandbox, which becomes the default `cwd`. */
  send?: OneOrMore<string>;
  /** Patterns, like `out/*.csv`, of what to keep from the sandbox when a task ends. */
  collect?: OneOrMore<string>;
  /** With `image`: folders of the agent's, each as `SRC[:DST][:ro]`. */
  mounts?: OneOrMore<string>;
  /** Names of ports to assign, or a map in which a number fixes one. */
  ports?: OneOrMore<string> | Readonly<Record<string, number | null>>;
  /**
   * It is a Slurm script: it gets the `SLURM_*` variables that name its job and nodes, its output
   * paths may hold sbatch's `%` patterns, and in a gang only the first task runs it.
   */
  slurm?: boolean;
  /** The options that it was made from, by long name, for `squeue` and `sacct` to show. */
  slurmOptions?: Readonly<Record<string, string>>;
  /** In an application: it is kept running. */
  service?: boolean;
  /** In an application: siblings that must be ready first, and whose addresses it gets. */
  calls?: OneOrMore<string>;
  /** In an application: how to tell that it is ready. A port is one of `ports`, or a number. */
  ready?: (
    | { tcp: string | number }
    | { http: string | number; path?: string }
    | { command: string | readonly Scalar[] }
  ) & {
    /** Between checks, for as long as it runs; `2s` by default. */
    every?: string;
    /** A service that was ready is restarted once it has failed them this long; `60s` by default. */
    restartAfter?: string;
  };
  /** In an application: how its instances are replaced. */
  update?: {
    /** How long a new instance must stay ready; `10s` by default. */
    stableFor?: string | 0;
    /** How long it may take to get ready; `60s` by default. */
    readyWithin?: string;
    /** From when an instance's callers are told that it is going, until it is signalled. */
    withdrawFor?: string | 0;
    /** Whether an update that fails is undone; true by default. */
    rollback?: boolean;
    /** Start a successor, on a new address, before an instance stops. */
    surge?: boolean;
  };
  /** In an application: each instance gets a folder for each, in `ALLOT_VOLUME_<NAME>`, that outlives the job. */
  volumes?: OneOrMore<string>;
  /** Of a service: the host name by which a proxy reaches `port`, which is one of `ports`. */
  route?: { host: string; port?: string | number };
}

/** One or more named components. A job of one may put that one's keys at its top. */
export interface JobFile extends ComponentFile {
  name?: string;
  role?: string;
  /** Higher goes first, among the jobs of one user. */
  priority?: number;
  /** Starts ahead of batch work, preempting it if it must. The time limit defaults to `2h`. */
  interactive?: boolean;
  /** Starts no task until it is released. */
  hold?: boolean;
  /** Everyone in its role may read its logs, scale, restart, roll back and cancel it. */
  shared?: boolean;
  /** Not before then: a duration from now, a date and time, or a time of day like `22:00`. */
  begin?: string;
  /** Jobs that must fail first. */
  afterFailure?: OneOrMore<string | number>;
  /** Each task waits for the one of the same index in these jobs to succeed. */
  afterEach?: OneOrMore<string | number>;
  /** Jobs that must start first. */
  afterStart?: OneOrMore<string | number>;
  /** It waits for its user's earlier jobs of the same name to end. */
  singleton?: boolean;
  /** When to tell its user. It is refused on a cluster that has no command for that. */
  notify?: OneOrMore<"begin" | "end" | "fail">;
  /** Makes it an application, which is placed all or nothing by its type's rule. */
  type?: "transactional" | "big-data" | "auto";
  components?: Readonly<Record<string, ComponentFile>>;
}

/** Checks a job and fills in its defaults. Throws `InputError`, with the path of the key at fault. */
export function parseJob(value: unknown, submitter: Submitter = {}): JobSpec {
  if (!isMapping(value)) {
    throw new InputError(`a job ${wrongShape('a map with a "command"', value).problem}`);
  }
  const own = readFields(value);
  const { overrides = {} } = submitter;
  const { after: _jobs, afterAny: _anyJobs, ...main } = own;
  const components = own.components
    ? buildComponents(own, own.components, submitter)
    : [buildComponent("main", main, submitter, own.type !== undefined)];
  if (!own.components) checkLoneComponent(components);
  checkTaskCount(components.reduce((sum, component) => sum + taskCount(component), 0));
  const interactive = (overrides.interactive ?? own.interactive) || undefined;
  if (interactive && own.type) {
    throw new InputError("is not for an application (a job with a type)", ["interactive"]);
  }
  const notify = overrides.notify ?? own.notify;
  return {
    ...defined({
      name: overrides.name ?? own.name ?? imageName(components),
      role: overrides.role ?? own.role,
      shared: overrides.shared ?? own.shared,
      notify: notify?.length ? notify : undefined,
    }),
    ...defined({ interactive, hold: (overrides.hold ?? own.hold) || undefined, type: own.type }),
    priority: overrides.priority ?? own.priority ?? 0,
    ...waitsOf(own, overrides, components),
    components,
  };
}

/** A job is otherwise named after its program, which here only the image knows. */
function imageName([first]: readonly ComponentSpec[]): string | undefined {
  return first && !first.script && first.command.length === 0 ? first.image : undefined;
}

function checkLoneComponent([main]: readonly ComponentSpec[]): void {
  if (!main?.calls) return;
  throw new InputError(`no component is named ${quote(main.calls[0] ?? "")}`, ["calls"]);
}

function waitsOf(own: Fields, overrides: Fields, components: readonly ComponentSpec[]) {
  const jobsIn = (key: (typeof DEPENDENCY_KEYS)[number]): string[] => [
    ...new Set([...(own[key] ?? []), ...(overrides[key] ?? [])]),
  ];
  const [afterFailure, afterEach, afterStart] = (
    ["afterFailure", "afterEach", "afterStart"] as const
  )
    .map(jobsIn)
    .map((jobs) => (jobs.length > 0 ? jobs : undefined));
  if (afterEach && (own.type || components.some(({ gang }) => gang)))
    throw new InputError("is not for tasks that start together, as in a gang", ["afterEach"]);
  const begin = overrides.begin ?? own.begin;
  const singleton = (overrides.singleton ?? own.singleton) || undefined;
  return {
    after: jobsIn("after"),
    afterAny: jobsIn("afterAny"),
    ...defined({ afterFailure, afterEach, afterStart, singleton, begin }),
  };
}

function buildComponents(top: Fields, named: Mapping, submitter: Submitter): ComponentSpec[] {
  const stray = Object.keys(top).find(isComponentKey);
  if (stray) throw new InputError("belongs inside a component, as this job has some", [stray]);
  return within("components", () => {
    const entries = Object.entries(named);
    if (entries.length === 0) throw new InputError("is empty, so there is nothing to run");
    if (entries.length > MAX_COMPONENTS) {
      throw new InputError(`a job may have at most ${MAX_COMPONENTS}`);
    }
    const components = entries.map(([name, value]) =>
      within(name, () =>
        buildComponent(checkName(name), readComponent(value), submitter, top.type !== undefined),
      ),
    );
    checkOrder(components);
    checkWaits(components);
    checkAddresses(components);
    checkVolumes(components);
    checkOutputs(components, top.type !== undefined);
    return components;
  });
}

function checkName(name: string): string {
  if (/^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,62}$/u.test(name)) return name;
  throw new InputError("a component's name is up to 63 letters, digits or, after the first, _ . -");
}

function readComponent(value: unknown): Fields {
  if (!isMapping(value)) throw wrongShape('a map with a "command"', value);
  const fields = readFields(value);
  const stray = Object.keys(fields).find(isJobKey);
  if (stray) throw new InputError("is for the whole job, so it belongs at the top", [stray]);
  return fields;
}

/** The job that `parseJob` reads as this same spec, whoever submits it. It is plain JSON. */
export function toJobFile({ components, begin, ...job }: JobSpec): JobFile {
  return {
    ...job,
    ...(begin && { begin: formatBegin(begin) }),
    components: Object.fromEntries(
      components.map((spec) => [spec.name, toComponentFile(spec, job.type !== undefined)]),
    ),
  };
}

function toComponentFile(spec: ComponentSpec, isApplication: boolean): ComponentFile {
  const isCounted = spec.gang || isApplication;
  const { name: _, command, script, resources, indices, maxRunning, ...rest } = spec;
  const { timeLimitMs, graceMs, cwd, whole, warn, umask, limits, mounts, ...verbatim } = rest;
  const amounts = Object.entries(resources).map(([name, n]) => [name, spellAmount(name, n)]);
  return defined({
    ...verbatim,
    ...(script
      ? { script: { base64: Buffer.from(script).toString("base64") }, args: command }
      : { command: command.length > 0 ? command : undefined }),
    resources: Object.fromEntries(amounts),
    count: isCounted && !spec.entries ? taskCount(spec) : undefined,
    array: isCounted || spec.entries ? undefined : formatArray({ indices, maxRunning }),
    timeLimit: timeLimitMs === undefined ? undefined : formatDuration(timeLimitMs),
    grace: formatDuration(graceMs),
    mounts: mounts?.map(spellMount),
    ready: withDurationsSpelt<ComponentFile["ready"]>(spec.ready),
    update: withDurationsSpelt<ComponentFile["update"]>(spec.update),
    exclusive: whole === "agent" || undefined,
    mem: whole === "mem" ? "all" : undefined,
    warn: warn && formatWarning(warn),
    umask: umask === undefined ? undefined : formatUmask(umask),
    limits: limits && formatLimits(limits),
    cwd: cwd === (spec.image ? CONTAINER_SANDBOX : undefined) ? "sandbox" : cwd,
  });
}
