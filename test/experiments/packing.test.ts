import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packing } from "../../experiments/packing.ts";
import { folderForTest } from "./support.ts";

const POD_COLUMNS = "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec";

/** Each row stands so many times. */
function pack(pods: [row: string, times: number][]) {
  const folder = folderForTest();
  const save = (name: string, columns: string, rows: [string, number][]): string => {
    const lines = rows.flatMap(([row, times]) => Array(times).fill(row));
    writeFileSync(join(folder, name), [columns, ...lines].join("\n"));
    return join(folder, name);
  };
  const nodes = save("nodes", "cpu_milli,memory_mib,gpu,model", [
    ["96000,262144,8,big", 40],
    ["16000,262144,2,small", 60],
    ["32000,262144,0,", 5],
  ]);
  return packing.run({ nodes, pods: save("pods", POD_COLUMNS, pods), seed: 1, seeds: 2 });
}

test.each([
  [
    "shares",
    [
      ["4000,1024,1,700,", 3],
      ["2000,1024,1,300,", 2],
      ["6000,1024,1,450,", 3],
    ],
  ],
  [
    "work without GPUs",
    [
      ["7000,1024,1,1000,", 4],
      ["16000,1024,0,0,", 1],
    ],
  ],
  [
    "models",
    [
      ["2000,1024,1,1000,", 3],
      ["2000,1024,1,500,small|other", 3],
    ],
  ],
])("with %s, allot allocates more than best fit", async (_, pods) => {
  const { gpuAllocated, bestFit, gpus } = await pack(pods);
  expect(gpus).toBe(440);
  expect(gpuAllocated).toBeGreaterThan(bestFit);
});

test("a pod with parts of several GPUs is refused", () => {
  expect(() => pack([["1000,1,2,500,", 1]])).toThrow(/pods:2: a pod must ask for a part of one/);
});
