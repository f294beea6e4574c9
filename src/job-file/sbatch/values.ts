/** Values in Slurm's own units, which are not those of job files. */

import { LIMIT_NAMES, type Limits } from "../../protocol/limits.ts";
import { parseArray } from "../array.ts";
import { InputError, quote } from "../errors.ts";
import { readGpuType } from "../gpu-type.ts";
import type { JobFile } from "../job.ts";
import { formatWarning, parseSignal } from "../signals.ts";
import { parseResourceName } from "../units.ts";
import { readCount } from "./numbers.ts";

export interface Gpus {
  readonly count: number;
  readonly type?: string | undefined;
}

function refuseType(text: string): InputError {
  return new InputError(`the type in ${quote(text)} is not supported: only GPUs have types`);
}

/** From `2`, `a100:2` or `1g.20gb`, which is one. */
export function readGpus(text: string): Gpus {
  if (text.includes(",")) throw severalTypes();
  const [first = "", count, ...more] = text.split(":");
  if (more.length > 0) throw new InputError(`${quote(text)} is not [TYPE:]COUNT`);
  if (count === undefined && !/[a-z]/i.test(first)) return { count: readCount(first, 0) };
  return { count: readCount(count ?? "1", 0), type: readGpuType(first)[0] };
}

function severalTypes(): InputError {
  return new InputError("GPUs of several types in one job are not supported");
}

/** A count may end in K, M or G, which are powers of 1024. */
function readAmount(text: string): number {
  const [, count = text, unit = ""] = /^(\d+)([kmg])b?$/i.exec(text) ?? [];
  return readCount(count, 0) * 1024 ** (unit ? "kmg".indexOf(unit.toLowerCase()) + 1 : 0);
}

/** Counts by name, from `fpga:2,disk`. */
function readCounted(items: readonly string[]): Record<string, number> {
  const counts = items.map((item): [string, number] => {
    const [name = "", count = "1", ...more] = item.split(":");
    if (more.length > 0 || !/^\d/.test(count)) throw refuseType(item);
    return [parseResourceName(name), readAmount(count)];
  });
  return Object.fromEntries(counts.filter(([, count]) => count > 0));
}

/** From `gpu:2,fpga`. */
export function readGres(text: string): { gpus?: Gpus; others: Record<string, number> } {
  const items = /^(none)?$/i.test(text) ? [] : text.replace(/\bgres[:/]/g, "").split(",");
  const isGpu = (item: string): boolean => /^gpu(:|$)/.test(item);
  const all = items.filter(isGpu).map((item) => readGpus(item.slice(4) || "1"));
  if (new Set(all.flatMap(({ type }) => type ?? [])).size > 1) throw severalTypes();
  const gpus = all.findLast(({ type }) => type) ?? all.at(-1);
  const others = readCounted(items.filter((item) => !isGpu(item)));
  return gpus === undefined ? { others } : { gpus, others };
}

/** From `matlab:2,ansys@db`. A licence is a resource of an agent's, whatever its server. */
export function readLicenses(text: string): Record<string, number> {
  if (text.includes("|")) throw new InputError("a choice of licences is not supported");
  const items = text.split(",").filter(Boolean);
  return readCounted(items.map((item) => item.replace(/@[^:*]*/, "").replace("*", ":")));
}

/** Slurm takes the indices in brackets too. */
export function readArray(text: string): string {
  const array = text.replace(/^\[(.*)\]/, "$1").replace(/%0$/, "");
  parseArray(array);
  return array;
}

const DEPENDENCY_KINDS = new Map([
  ["after", "afterStart"],
  ["afterany", "afterAny"],
  ["afterok", "after"],
  ["afternotok", "afterFailure"],
  ["aftercorr", "afterEach"],
] as const);

export function readDependency(text: string): JobFile {
  if (text.includes("?")) throw new InputError("a choice between jobs, with ?, is not supported");
  const keys: JobFile = {};
  for (const item of text.split(",").filter((one) => one !== "" && one !== "0")) {
    const [typed = "", ...ids] = /^\d/.test(item) ? ["afterany", item] : item.split(":");
    const kind = typed.toLowerCase();
    if (kind === "singleton" && ids.length === 0) {
      keys.singleton = true;
      continue;
    }
    const key = [...DEPENDENCY_KINDS].find(([name]) => name === kind)?.[1];
    if (key === undefined) {
      const known = [...DEPENDENCY_KINDS.keys()].join(", ");
      throw new InputError(`${quote(typed)} is not supported; ${known} and singleton are`);
    }
    if (ids.length === 0) throw new InputError(`${kind} needs a job's id, as in ${kind}:12`);
    keys[key] = [keys[key] ?? [], ids.map(readAwaitedId)].flat();
  }
  return keys;
}

function readAwaitedId(text: string): string {
  const id = /^(\d+|last)(_\*|\+0+)?$/.exec(text)?.[1];
  if (id !== undefined) return id;
  if (/^\d+\+\d+$/.test(text)) throw new InputError(`a delay, as in ${text}, is not supported`);
  if (/^\d+_\d+$/.test(text))
    throw new InputError(
      `one task, as in ${text}, is not supported: name its array, or use aftercorr`,
    );
  throw new InputError(`${quote(text)} is not a job's id`);
}

/** From `B:USR1@90`. Without the B, only the job's steps get it. R concerns reservations. */
export function readSignal(text: string): string {
  const [, flags = "", signal, seconds = "60"] =
    /^(?:([BR]+):)?(\w+)(?:@(\d{1,5}))?$/i.exec(text) ?? [];
  if (signal === undefined) throw new InputError(`${quote(text)} is not like USR1@60 or B:USR1@60`);
  const to = /b/i.test(flags) ? "first" : "steps";
  return formatWarning({
    signal: parseSignal(signal),
    to,
    beforeMs: Math.max(1, Number(seconds)) * 1000,
  });
}

/** Those of `own` that `--propagate` names. */
export function readPropagated(text: string, own: Limits): Limits {
  const names = text.toLowerCase().split(",");
  if (text === "" || names.includes("all")) return own;
  const unknown = names.find((name) => name !== "none" && !LIMIT_NAMES.some((one) => one === name));
  if (unknown !== undefined) throw new InputError(`${quote(unknown)} is not a resource limit`);
  return Object.fromEntries(Object.entries(own).filter(([name]) => names.includes(name)));
}

export function readPriority(text: string): number {
  return text.toUpperCase() === "TOP" ? 1_000_000_000 : readCount(text, 0);
}
