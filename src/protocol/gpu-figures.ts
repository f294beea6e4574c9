import type { LiveUse } from "./live-use.ts";
import type { Task } from "./views.ts";

type GpuFigures = Pick<Task, "gpus" | "gpuSeconds" | "gpuMem" | "peakGpuMem" | "gpuMemHeld">;

/** What was measured of a task's GPUs, as its views show it. */
export function gpuFiguresOf(use: LiveUse["gpu"]): GpuFigures | undefined {
  if (use === undefined) return undefined;
  const { busy, busyMs, memMiB, peakMiB, heldMiB } = use;
  return {
    ...(busy !== undefined && { gpus: busy }),
    ...(busyMs !== undefined && { gpuSeconds: busyMs / 1000 }),
    ...(memMiB !== undefined && { gpuMem: memMiB }),
    ...(peakMiB !== undefined && { peakGpuMem: peakMiB }),
    ...(heldMiB !== undefined && { gpuMemHeld: heldMiB }),
  };
}
