/** What both frameworks need to show a task. */
import { isoTime } from "../protocol/time.ts";
import type * as view from "../protocol/views.ts";

export function iso(wallMs: number | null | undefined): string | null {
  return wallMs === null || wallMs === undefined ? null : isoTime(wallMs);
}

export function unstartedTask(component: string, index: number): view.Task {
  return {
    component,
    index,
    entry: null,
    state: "pending",
    agent: null,
    addresses: {},
    attempts: 0,
    preemptions: 0,
    exitCode: null,
    reason: null,
    message: null,
    startedAt: null,
    endedAt: null,
    cpuSeconds: null,
    peakMem: null,
  };
}
