/**
 * A task of an application. It keeps a slot between its attempts, and may have to change it. Its
 * callers have its address only while it is `ready`. `doubt` fails its trial, if it is on one.
 */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

interface InstanceContext {
  /** The end of the time that it may spend in its state. Each change of state stops that clock. */
  deadlineMs: number;
}

export type InstanceEvent = Timed<
  | "place"
  /** Its slot is gone, or no longer suits it. */
  | "loseSlot"
  /** It takes the slot that was found for it elsewhere. */
  | "relocate"
  | "start"
  /** What its agent says of it. */
  | "ready"
  | "unready"
  | "suspended"
  /** It is no longer wanted: at once, or when its callers have let go of it. */
  | "stop"
  | "retire"
  /** It is to start again, perhaps as a new version or elsewhere. */
  | "renew"
  | "tick"
  /** How an attempt ends: for good, to run again later, in the same slot now, or elsewhere. */
  | "finished"
  | "crashed"
  | "returned"
  | "displaced"
>;

const unplace = { target: "unplaced", actions: "vacate" } as const;
const stopped = { returned: "waiting", displaced: unplace } as const;
const endings = {
  ...stopped,
  finished: { target: "ended", actions: "doubt" },
  crashed: { target: "backingOff", actions: "doubt" },
} as const;
const orders = { stop: "stopping", retire: "stopping", renew: "stopping" } as const;
const idle = {
  stop: "ended",
  retire: "ended",
  relocate: { target: "waiting", actions: "vacate" },
} as const;
const unready = { target: "unready", actions: "doubt" } as const;
const overdue = { guard: "isDue", actions: "doubt" } as const;

export const instanceChart = defineChart({
  id: "instance",
  types: {} as { context: InstanceContext; events: InstanceEvent },
  guards: {
    isDue: ({ context, event }) => event.nowMs >= context.deadlineMs,
  },
  actions: ["launch", "kill", "vacate", "arrive", "trust", "doubt"],
  initial: "unplaced",
  states: {
    unplaced: { on: { ...idle, place: "waiting", tick: overdue } },
    // It has a slot, and waits for those that it calls.
    waiting: {
      on: { ...idle, start: { target: "starting", actions: "launch" }, loseSlot: unplace },
    },
    starting: { on: { ...endings, ...orders, ready: "ready", unready, tick: overdue } },
    ready: {
      entry: "arrive",
      on: {
        ...endings,
        unready,
        suspended: "starting",
        stop: "stopping",
        retire: "withdrawing",
        renew: "withdrawing",
        tick: { guard: "isDue", actions: "trust" },
      },
    },
    unready: {
      on: {
        ...endings,
        ...orders,
        ready: "ready",
        suspended: "starting",
        tick: { guard: "isDue", target: "restarting" },
      },
    },
    // It is being stopped for staying unready, which counts as a crash.
    restarting: { entry: "kill", on: { ...endings, ...orders } },
    // It still serves those that have yet to hear that it is going.
    withdrawing: {
      on: { ...stopped, stop: "stopping", tick: { guard: "isDue", target: "stopping" } },
    },
    stopping: { entry: "kill", on: stopped },
    backingOff: {
      on: {
        ...idle,
        tick: { guard: "isDue", target: "waiting" },
        renew: "waiting",
        loseSlot: unplace,
      },
    },
    ended: { entry: "vacate", on: { renew: "unplaced" } },
  },
});

export type InstanceState = StateOf<typeof instanceChart>;
