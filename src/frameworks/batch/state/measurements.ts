/** The most that any task of a component has used, and the request that this suggests. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { SCALE } from "../../../protocol/resources.ts";
import type { Update } from "../../../protocol/slot.ts";
import type * as view from "../../../protocol/views.ts";

export interface Measurements {
  /** Of the busiest task, as a mean over its run. */
  cpus?: number | undefined;
  peakMiB?: number | undefined;
  ranMs: number;
  /** The limits that stopped a task, if none has got past them since. */
  exceededMiB?: number | undefined;
  exceededMs?: number | undefined;
}

const MIB = 2 ** 20;
const MINUTE_MS = 60_000;
/** A shorter task's CPU time is mostly that of starting. */
const MIN_CPU_SAMPLE_MS = 1000;
const MEM_MARGIN = 1.25;
const TIME_MARGIN = 1.5;
/** A little over a whole number of CPUs is a helper thread, and no reason to ask for another. */
const CPU_SLACK = 0.1;
const MIN_SUGGESTED_MIB = 16;

/** `spentMs` is what the task's earlier attempts ran, up to the checkpoint that this one went on from. */
export function measure(
  before: Measurements | undefined,
  spec: ComponentSpec,
  { ranMs, cpuMs, peakMemBytes, reason, state }: Omit<Update, "task">,
  spentMs = 0,
): Measurements | undefined {
  if (ranMs === undefined) return before;
  const most = before ?? { ranMs: 0 };
  const wholeMs = Math.round(ranMs + spentMs);
  most.ranMs = Math.max(most.ranMs, wholeMs);
  if (cpuMs !== undefined && ranMs >= MIN_CPU_SAMPLE_MS)
    most.cpus = Math.max(most.cpus ?? 0, Math.round((100 * cpuMs) / ranMs) / 100);
  const peakMiB = peakMemBytes && Math.round((10 * peakMemBytes) / MIB) / 10;
  if (peakMiB !== undefined) most.peakMiB = Math.max(most.peakMiB ?? 0, peakMiB);
  const askedMiB = spec.resources.mem && spec.resources.mem / SCALE;
  if (reason === "out-of-memory" && askedMiB) most.exceededMiB = askedMiB;
  if (reason === "time-limit") most.exceededMs = spec.timeLimitMs ?? wholeMs;
  if (state !== "succeeded") return most;
  if ((askedMiB ?? Infinity) > (most.exceededMiB ?? Infinity)) most.exceededMiB = undefined;
  if ((spec.timeLimitMs ?? Infinity) > (most.exceededMs ?? Infinity)) most.exceededMs = undefined;
  return most;
}

export function showUsed({ cpus, peakMiB, ranMs }: Measurements): view.Amounts {
  return { cpus: cpus ?? null, mem: peakMiB ?? null, timeMs: ranMs };
}

/** Without `isWhole`, no task did all of its work, so only a limit that stopped one tells anything. */
export function suggest(most: Measurements, spec: ComponentSpec, isWhole: boolean): view.Amounts {
  const { cpus, peakMiB, ranMs, exceededMiB, exceededMs } = most;
  const mem = exceededMiB ? 2 * exceededMiB : isWhole && peakMiB && MEM_MARGIN * peakMiB;
  const timeMs = exceededMs ? 2 * exceededMs : isWhole && !spec.service && TIME_MARGIN * ranMs;
  // A part of a CPU is suggested only to someone who asks in parts.
  const unit = Math.min(1, (spec.resources.cpus ?? SCALE) / SCALE) || 1;
  return {
    cpus:
      isWhole && cpus !== undefined
        ? Math.max(unit, cpus <= unit + CPU_SLACK ? 0 : Math.ceil(cpus - CPU_SLACK))
        : null,
    mem: mem ? roundMiB(mem) : null,
    timeMs: timeMs === false ? null : roundMs(timeMs),
  };
}

/** Up, by at most a quarter, to a size that people would type: 16M, 20M, 24M, … 1.25G, 1.5G. */
function roundMiB(mib: number): number {
  if (mib <= MIN_SUGGESTED_MIB) return MIN_SUGGESTED_MIB;
  const step = 2 ** (Math.floor(Math.log2(mib)) - 2);
  return Math.ceil(mib / step) * step;
}

function roundMs(ms: number): number {
  const minutes = Math.max(1, ms / MINUTE_MS);
  const step = minutes <= 10 ? 1 : minutes <= 60 ? 5 : minutes <= 360 ? 30 : 60;
  return Math.ceil(minutes / step) * step * MINUTE_MS;
}
