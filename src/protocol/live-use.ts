/** Running tasks, and what they use. Import only types from here, as from views.ts. */
import * as z from "zod";
import type { GpuUsage } from "./slot.ts";

const text = z.string();
const count = z.int().nonnegative();

const runningTaskSchema = z.object({
  job: text,
  name: text.describe("The job's"),
  user: text,
  component: text,
  index: count,
  state: z.enum(["running", "suspended"]),
  agent: text,
  resources: z.record(text, z.number()).readonly().describe("What it asked for; mem is in MiB"),
  startedAt: z.iso.datetime({ precision: 3 }).nullable(),
});

export interface TaskPlace {
  agentId: string;
  framework: string;
  /** The attempt's id. */
  task: string;
}

/** `place` is null while its agent is silent. */
export type RunningTask = z.infer<typeof runningTaskSchema> & { place: TaskPlace | null };

export interface RunningPage {
  tasks: RunningTask[];
  /** With those that the limit left out. */
  total: number;
}

/** What a task uses of its GPUs at one moment. Whatever cannot be measured is missing. */
export interface GpuReading {
  /** In devices: 0.5 keeps one busy for half of the time. */
  busy?: number | undefined;
  memMiB?: number | undefined;
}

/** What an executor has measured of one task. */
export interface LiveUse {
  task: string;
  /** By the executor's monotonic clock. */
  atMs: number;
  cpuMs?: number | undefined;
  /** Without caches that the kernel can drop. */
  memBytes: number;
  peakMemBytes?: number | undefined;
  /** The latest reading, and the totals so far. */
  gpu?: (GpuReading & GpuUsage) | undefined;
}

const figure = z.number().nullable();

/** Only a task with GPUs has these, and each only if it could be measured. */
export const gpuFields = {
  gpus: z.number().optional().describe("GPUs kept busy at the latest reading, while it runs"),
  gpuSeconds: z.number().optional().describe("For how long it has kept a GPU busy"),
  gpuMem: z.number().optional().describe("MiB of GPU memory at the latest reading, while it runs"),
  peakGpuMem: z.number().optional().describe("MiB"),
  gpuMemHeld: z.number().optional().describe("MiB that its GPUs have, or its share of that"),
};

export const topSchema = z.object({
  tasks: z
    .array(
      runningTaskSchema.extend({
        cpus: figure.describe("CPUs kept busy over the last half second"),
        cpuSeconds: figure,
        mem: figure.describe("MiB held now"),
        peakMem: figure.describe("MiB"),
        ...gpuFields,
      }),
    )
    .describe("Busiest first. Figures are null where the agent did not answer"),
  total: count.describe("How many tasks run, with those that the limit left out"),
});
/** What running tasks use now. */
export type Top = z.infer<typeof topSchema>;
