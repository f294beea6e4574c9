/** Slurm's options as a job: a task for each node, or for each index of an array. */

import type { ComponentSpec } from "../../protocol/job-spec.ts";
import type { Limits } from "../../protocol/limits.ts";
import { isoTime } from "../../protocol/time.ts";
import { defined } from "../component.ts";
import type { KeyPath } from "../errors.ts";
import type { JobFile } from "../job.ts";
import { type Fields, readFields } from "../keys.ts";
import { formatLimits, formatUmask } from "../process-settings.ts";
import { readTimestamp } from "./clock.ts";
import type { Header } from "./directives.ts";
import { readExport } from "./export.ts";
import { chooseLayout, layoutsOf, resourceKeysOf } from "./layout.ts";
import { readMinutes, readNice } from "./numbers.ts";
import { readOpenMode } from "./open-mode.ts";
import { checkOptions } from "./options.ts";
import { Reading } from "./reading.ts";
import { agentChoiceOf, notifyOf, roleOf, type Site } from "./site.ts";
import type { JobCommand } from "./table.ts";
import * as values from "./values.ts";
import { variablesOf } from "./variables.ts";

/** The options behind each key, for complaints about the job that they make. */
const SOURCES: Readonly<Record<string, readonly string[]>> = {
  gang: ["nodes", "ntasks"],
  cpus: ["cpus-per-task", "ntasks"],
  mem: ["mem", "mem-per-cpu", "mem-per-gpu"],
  resources: ["gres", "licenses"],
  timeLimit: ["time"],
  after: ["dependency"],
  afterAny: ["dependency"],
  afterEach: ["dependency"],
  env: ["export"],
};

/** Flags that describe one node, or that need the same tasks at each attempt. */
const FIXING_FLAGS = [
  ...["cpus", "mem", "gpus", "resources", "gang", "array", "entries"],
  ...["maxPerAgent", "image", "onPreempt", "ports", "afterEach"],
] as const;

/** Where nothing is exported, Slurm gives a job a login's variables, and so `module` still works. */
const MODULE_SYSTEM =
  /^(BASH_FUNC_(module|_module_raw|ml)(%%|\(\))|MODULE(PATH|SHOME|S_CMD)|LMOD_(CMD|DIR|PKG|ROOT))$/;

/** Who submits, and where. */
export interface Setting {
  /** Undefined for allot's own commands. */
  readonly command?: JobCommand | undefined;
  readonly site: Site;
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly umask?: number | undefined;
  readonly limits?: Limits | undefined;
  /** Those of allot's flags that were given beside the script. */
  readonly overrides?: Fields | undefined;
}

export interface SlurmScript {
  /** All but the script itself. */
  readonly keys: JobFile;
  readonly notices: readonly string[];
  /** Like `job.sbatch:3: --time`. Undefined if no option gave that key. */
  placeOf(path: KeyPath): string | undefined;
  /** For the job as it is once flags have had their say. */
  variablesFor(spec: ComponentSpec, isArray: boolean): Record<string, string>;
}

/** Throws one `InputError`, with a line for each option that cannot be obeyed. */
export function readSlurmOptions(header: Header, setting: Setting): SlurmScript {
  const { site, command, overrides = {} } = setting;
  const reading = new Reading(header);
  checkOptions(reading, command === undefined);
  const order = reading.read("dependency", values.readDependency);
  const maySpread = !order?.afterEach && FIXING_FLAGS.every((key) => overrides[key] === undefined);
  const layouts = layoutsOf(reading, maySpread);
  const choice = agentChoiceOf(reading, site, layouts.length > 1 ? undefined : layouts[0]?.nodes);
  const layout = chooseLayout(reading, layouts, site, choice);
  const keys: JobFile = {
    slurm: true,
    slurmOptions: Object.fromEntries(
      [...header.directives].map(([name, one]) => [name, one.value]),
    ),
    ...choice,
    ...resourceKeysOf(reading, layout),
    ...order,
    ...queueKeysOf(reading, site),
    ...processKeysOf(reading, setting),
    ...((command ?? "sbatch") === "sbatch" && fileKeysOf(reading)),
  };
  return {
    keys,
    notices: reading.finish(),
    placeOf: ([key = ""]) =>
      SOURCES[key]?.map((name) => header.directives.get(name)?.place).find((place) => place),
    variablesFor: (spec, isArray) => variablesOf(reading, layout, spec, isArray),
  };
}

/** An option whose value is that of a key, and is checked as that would be. */
function asKey(reading: Reading, name: string, key: keyof JobFile): string | undefined {
  return reading.read(name, (text) => {
    readFields({ [key]: text });
    return text;
  });
}

function queueKeysOf(reading: Reading, site: Site): JobFile {
  const minutes = reading.read("time", readMinutes);
  const begin = reading.read("begin", (text) => readTimestamp(text, new Date(), "future"));
  const lastWord = [...reading.directives.keys()].findLast((name) => /^(no-)?requeue$/.test(name));
  return defined({
    name: reading.text("job-name") === "" ? undefined : asKey(reading, "job-name", "name"),
    role: roleOf(reading, site),
    notify: notifyOf(reading, site),
    priority: reading.read("priority", values.readPriority) ?? reading.read("nice", readNice),
    hold: reading.has("hold") || undefined,
    begin: begin && isoTime(begin.getTime()),
    array: reading.read("array", values.readArray),
    timeLimit: minutes ? `${minutes}m` : undefined,
    warn: reading.read("signal", values.readSignal),
    requeue: lastWord && lastWord === "requeue",
  }) as JobFile;
}

function processKeysOf(reading: Reading, { env, umask, limits = {} }: Setting): JobFile {
  const { isAll = true, named = [] } = reading.read("export", readExport) ?? {};
  const passed = reading.read("propagate", (text) => values.readPropagated(text, limits)) ?? limits;
  const modules = isAll ? [] : Object.keys(env).filter((name) => MODULE_SYSTEM.test(name));
  if (reading.has("get-user-env") && !isAll)
    reading.note("get-user-env", "is ignored: start the script with #!/bin/bash -l");
  return defined({
    envAll: isAll,
    // sbatch passes over a name that is not set.
    env: [...modules, ...named.filter((item) => item.includes("=") || Object.hasOwn(env, item))],
    cwd: asKey(reading, "chdir", "cwd")?.replace(/^sandbox$/, "./sandbox"),
    umask: umask === undefined ? undefined : formatUmask(umask),
    limits: Object.keys(passed).length > 0 ? formatLimits(passed) : undefined,
  });
}

/** Those of srun concern its step, and not its job. */
function fileKeysOf(reading: Reading): JobFile {
  if (!/^(none|\/dev\/null)$/.test(reading.text("input") ?? "none"))
    reading.refuse("input", "is not supported: redirect stdin in the script");
  const fileOf = (name: string, key: keyof JobFile): string | undefined =>
    asKey(reading, name, key)?.replace(/^none$/, "/dev/null");
  return defined({
    stdout: fileOf("output", "stdout"),
    stderr: fileOf("error", "stderr"),
    append: reading.read("open-mode", readOpenMode),
  });
}
