/** What both frameworks need to ask for a task, and to show one. */
import type { Constraints } from "../protocol/job-spec.ts";
import { isoTime } from "../protocol/time.ts";
import type * as view from "../protocol/views.ts";

export function unlessEmpty(constraints: Constraints | undefined): Constraints | undefined {
  return Object.keys(constraints ?? {}).length === 0 ? undefined : constraints;
}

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
