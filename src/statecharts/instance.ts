/** A task of an application. It keeps a slot between its attempts, and may have to change it. */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

interface InstanceContext {
  /** The end of its back-off or, once it is ready, of its trial. */
  deadlineMs: number;
}

export type InstanceEvent = Timed<
  | "place"
  /** Its slot is gone, or no longer suits it. */
  | "loseSlot"
  | "start"
  | "ready"
  /** It is no longer wanted. */
  | "stop"
  /** It is to run a new version. */
  | "renew"
  | "tick"
  /** How an attempt ends: for good, to run again later, in the same slot now, or elsewhere. */
  | "finished"
  | "crashed"
  | "returned"
  | "displaced"
>;

const endings = {
  finished: "ended",
  crashed: "backingOff",
  returned: "waiting",
  displaced: { target: "unplaced", actions: "vacate" },
} as const;
const orders = { stop: "stopping", renew: "stopping" } as const;

export const instanceChart = defineChart({
  id: "instance",
  types: {} as { context: InstanceContext; events: InstanceEvent },
  guards: {
    isDue: ({ context, event }) => event.nowMs >= context.deadlineMs,
  },
  actions: ["launch", "kill", "vacate", "publish", "trust", "backOff", "stopClock"],
  initial: "unplaced",
  states: {
    unplaced: { on: { place: "waiting", stop: "ended" } },
    // It has a slot, and waits for those that it calls.
    waiting: {
      on: {
        start: { target: "starting", actions: "launch" },
        loseSlot: { target: "unplaced", actions: "vacate" },
        stop: "ended",
      },
    },
    starting: { on: { ...endings, ...orders, ready: "ready" } },
    ready: {
      entry: "publish",
      exit: "stopClock",
      on: { ...endings, ...orders, tick: { guard: "isDue", actions: ["stopClock", "trust"] } },
    },

    stopping: { entry: "kill", on: { returned: endings.returned, displaced: endings.displaced } },
    backingOff: {
      entry: "backOff",
      exit: "stopClock",
      on: {
        tick: { guard: "isDue", target: "waiting" },
        renew: "waiting",
        loseSlot: { target: "unplaced", actions: "vacate" },
        stop: "ended",
      },
    },
    ended: { entry: "vacate", on: { renew: "unplaced" } },
  },
});

export type InstanceState = StateOf<typeof instanceChart>;
