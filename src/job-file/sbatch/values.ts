/** Values in Slurm's own units, which are not those of job files. */
import { InputError, quote } from "../errors.ts";

const MIB_IN: Readonly<Record<string, number>> = { k: 2 ** -10, m: 1, g: 2 ** 10, t: 2 ** 20 };

export function readCount(text: string, least = 1): number {
  if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InputError(`${quote(text)} is not a whole number of ${least} or more`);
}

/** Of a range, the least: Slurm too may give no more. */
export function readNodes(text: string): number {
  const [, least = text, most = least] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  if (readCount(most) < readCount(least)) throw new InputError(`the range ${text} is reversed`);
  return readCount(least);
}

/** A bare number is in MiB. */
export function readMiB(text: string): number {
  const [, amount, unit = "m"] = /^(\d{1,12})(?:([kmgt])b?)?$/.exec(text.toLowerCase()) ?? [];
  if (amount === undefined) throw new InputError(`${quote(text)} is not a size like 500 or 4G`);
  if (Number(amount) === 0) {
    throw new InputError("0, for all of a node's memory, is not supported: give a size");
  }
  return Math.ceil(Number(amount) * (MIB_IN[unit] ?? 1));
}

/** Rounded up to whole minutes. 0 is no limit. */
export function readMinutes(text: string): number {
  if (/^(-1|infinite|unlimited)$/i.test(text)) return 0;
  const [, days, clock] = /^(?:(\d{1,6})-)?(\d{1,8}(?::\d{1,8}){0,2})$/.exec(text) ?? [];
  if (clock === undefined) {
    throw new InputError(`${quote(text)} is none of M, M:S, H:M:S, D-H, D-H:M and D-H:M:S`);
  }
  const parts = clock.split(":").map(Number);
  const startsAtHours = days !== undefined || parts.length === 3;
  const [hours = 0, minutes = 0, seconds = 0] = startsAtHours ? parts : [0, ...parts];
  return (Number(days ?? 0) * 24 + hours) * 60 + minutes + Math.ceil(seconds / 60);
}

function refuseType(text: string): InputError {
  return new InputError(
    `the type in ${quote(text)} is not supported: leave it out, and choose agents with --require`,
  );
}

export function readGpus(text: string): number {
  if (text.includes(":")) throw refuseType(text);
  return readCount(text, 0);
}

/** Counts by name, from `gpu:2,fpga`. */
export function readGres(text: string): Map<string, number> {
  const items = text.toLowerCase() === "none" ? [] : text.split(",");
  return new Map(
    items.map((item) => {
      const [name = "", count = "1", ...more] = item.replace(/^gres:/, "").split(":");
      if (more.length > 0 || !/^\d/.test(count)) throw refuseType(item);
      return [name, readCount(count, 0)];
    }),
  );
}

export function readDependency(text: string): { after: string[]; afterAny: string[] } {
  if (text.includes("?")) throw new InputError("a choice between jobs, with ?, is not supported");
  const jobs = { after: [] as string[], afterAny: [] as string[] };
  for (const item of text.split(",").filter(Boolean)) {
    const [kind = "", ...ids] = /^\d/.test(item) ? ["afterany", item] : item.split(":");
    if (kind !== "afterok" && kind !== "afterany") {
      throw new InputError(`${quote(kind)} is not supported; afterok and afterany are`);
    }
    if (ids.length === 0) throw new InputError(`${kind} needs a job's id, as in ${kind}:12`);
    for (const id of ids) jobs[kind === "afterok" ? "after" : "afterAny"].push(id);
  }
  return jobs;
}

/** `named` holds `NAME` and `NAME=VALUE`. */
export function readExport(text: string): { isAll: boolean; named: string[] } {
  const [first = "", ...rest] = text.split(",");
  const isAll = first.toUpperCase() === "ALL";
  const isKeyword = isAll || first.toUpperCase() === "NONE";
  if (isKeyword && !isAll && rest.length > 0) throw new InputError("NONE takes no variables");
  return { isAll, named: (isKeyword ? rest : [first, ...rest]).filter(Boolean) };
}

/** A larger niceness is a lower priority. */
export function readNice(text: string): number {
  if (/^(-?\d{1,9})?$/.test(text)) return 0 - Number(text || 100);
  throw new InputError(`${quote(text)} is not a whole number`);
}

export function readOpenMode(text: string): void {
  if (!text.startsWith("t")) throw new InputError("only truncate is supported");
}
