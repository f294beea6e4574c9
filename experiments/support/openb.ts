/** Reads Alibaba's cluster-trace-gpu-v2023 (Weng et al., ATC 2023), plain or gzipped. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { InputError, quote } from "../../src/job-file/errors.ts";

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
}

/** Leaves out pods that never ran. A pod that shared a GPU asks for a whole one. */
export function readOpenb(folder: string): { nodes: Size[]; pods: Pod[] } {
  const sizeOf = (row: Row, gpuColumn: string): Size => ({
    cpus: row.amount("cpu_milli") / 1000,
    mem: row.amount("memory_mib"),
    gpus: row.amount(gpuColumn),
  });
  const nodes = readRows(folder, "openb_node_list_all_node.csv").map((row) => sizeOf(row, "gpu"));
  const pods = readRows(folder, "openb_pod_list_default.csv")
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

/** No field of these files is quoted. */
function readRows(folder: string, name: string): Row[] {
  const plain = join(folder, name);
  const path = existsSync(plain) ? plain : `${plain}.gz`;
  let content: Buffer;
  try {
    content = path === plain ? readFileSync(path) : gunzipSync(readFileSync(path));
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
    return { text, amount };
  });
}
