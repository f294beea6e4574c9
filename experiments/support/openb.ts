/** Reads Alibaba's cluster-trace-gpu-v2023 (Weng et al., ATC 2023), plain or gzipped. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { InputError, quote } from "../../src/job-file/errors.ts";
import type { Demand } from "../../src/protocol/demand.ts";
import { fromQuantities, type Resources } from "../../src/protocol/resources.ts";

/** Memory is in MiB. */
export type Size = Readonly<Record<"cpus" | "mem" | "gpus", number>>;

export interface Pod {
  readonly size: Size;
  readonly qos: string;
  readonly createdMs: number;
  readonly runMs: number;
}

interface Row {
  text(column: string): string;
  amount(column: string): number;
  has(column: string): boolean;
  refusal(problem: string): InputError;
}

/** Leaves out pods that never ran. A pod that shared a GPU asks for a whole one. */
export function readOpenb(folder: string): { nodes: Size[]; pods: Pod[] } {
  const sizeOf = (row: Row, gpuColumn: string): Size => ({
    cpus: row.amount("cpu_milli") / 1000,
    mem: row.amount("memory_mib"),
    gpus: row.amount(gpuColumn),
  });
  const nodes = readRows(join(folder, "openb_node_list_all_node.csv")).map((row) =>
    sizeOf(row, "gpu"),
  );
  const pods = readRows(join(folder, "openb_pod_list_default.csv"))
    .filter((row) => row.text("scheduled_time") !== "")
    .map((row) => ({
      size: sizeOf(row, "num_gpu"),
      qos: row.text("qos"),
      createdMs: 1000 * row.amount("creation_time"),
      runMs: 1000 * (row.amount("deletion_time") - row.amount("scheduled_time")),
    }))
    .filter((pod) => pod.runMs > 0);
  return { nodes, pods };
}

export interface Machine {
  readonly resources: Resources;
  readonly model: string;
}

export type Request = Pick<Demand, "resources" | "gpuType">;

function resourcesOf(row: Row, gpus: number): Resources {
  const cpus = row.amount("cpu_milli") / 1000;
  return fromQuantities({ cpus, mem: row.amount("memory_mib"), gpus });
}

export function readMachines(file: string): Machine[] {
  return readRows(file).map((row) => ({
    resources: resourcesOf(row, Math.floor(row.amount("gpu"))),
    model: row.text("model"),
  }));
}

/** Every pod, with its share of a GPU and its models. Some lists have no column for models. */
export function readRequests(file: string): Request[] {
  return readRows(file).map((row) => {
    const [count, milli] = [row.amount("num_gpu"), row.amount("gpu_milli")];
    if (!Number.isInteger(count) || milli > 1000 || (count > 1 && milli !== 1000))
      throw row.refusal("a pod must ask for a part of one GPU, or for whole ones");
    const resources = resourcesOf(row, (count * milli) / 1000);
    const models = row.has("gpu_spec") && resources.gpus ? row.text("gpu_spec") : "";
    return { resources, gpuType: models ? models.split("|") : undefined };
  });
}

/** No field of these files is quoted. */
function readRows(plain: string): Row[] {
  const path = existsSync(plain) || plain.endsWith(".gz") ? plain : `${plain}.gz`;
  let content: Buffer;
  try {
    content = path.endsWith(".gz") ? gunzipSync(readFileSync(path)) : readFileSync(path);
  } catch (error) {
    throw new InputError(`cannot read ${plain} or its .gz: ${(error as Error).message}`);
  }
  const [head = [], ...lines] = content
    .toString()
    .trim()
    .split(/\r?\n/)
    .map((line) => line.split(","));
  return lines.map((fields, index) => {
    const refusal = (problem: string) => new InputError(`${path}:${index + 2}: ${problem}`);
    const text = (column: string): string => {
      const field = fields[head.indexOf(column)];
      if (field === undefined) throw refusal(`there is no ${column}`);
      return field;
    };
    const amount = (column: string): number => {
      if (/^\d+(\.\d+)?$/.test(text(column))) return Number(text(column));
      throw refusal(`${column} is not a number: ${quote(text(column))}`);
    };
    return { text, amount, refusal, has: (column) => head.includes(column) };
  });
}
