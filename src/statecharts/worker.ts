/**
 * A worker of a function pool. It takes calls while it is `new` or `ready`. A new one is not yet
 * given back to a role that wants its resources, or two roles could trade it for ever.
 */
import { defineChart, type StateOf } from "./chart.ts";

export interface WorkerContext {
  readonly calls: { readonly size: number };
}

/** `left`: it is stopping by itself. `stuck`: an aborted call has not ended in time. */
export interface WorkerEvent {
  readonly type:
    | "ready"
    | "aged"
    | "answered"
    | "wanted"
    | "revoked"
    | "left"
    | "stuck"
    | "failed"
    | "ended";
}

const ENDED = { target: "gone", actions: ["retryCalls", "replace"] } as const;
const ALIVE = {
  revoked: "leaving",
  left: { target: "leaving", actions: "requeueCalls" },
  stuck: { target: "leaving", actions: "kill" },
  failed: ENDED,
  ended: ENDED,
} as const;

export const workerChart = defineChart({
  id: "worker",
  types: {} as { context: WorkerContext; events: WorkerEvent },
  guards: { isIdle: ({ context }) => context.calls.size === 0 },
  actions: [
    "countStart",
    "countFailedStart",
    "pauseDemand",
    "requeueCalls",
    "retryCalls",
    "kill",
    "replace",
  ],
  initial: "starting",
  states: {
    starting: {
      on: {
        ready: { target: "new", actions: "countStart" },
        revoked: "leaving",
        left: "leaving",
        failed: { target: "gone", actions: "countFailedStart" },
        ended: { target: "gone", actions: "replace" },
      },
    },
    new: { on: { ...ALIVE, aged: "ready" } },
    ready: {
      on: {
        ...ALIVE,
        wanted: [
          { guard: "isIdle", target: "leaving", actions: ["pauseDemand", "kill"] },
          { target: "leaving", actions: "pauseDemand" },
        ],
      },
    },
    leaving: { on: { ...ALIVE, answered: { guard: "isIdle", actions: "kill" } } },
    gone: { type: "final" },
  },
});

export type WorkerState = StateOf<typeof workerChart>;
