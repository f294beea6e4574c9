/**
 * How `allot grow` takes one master to three. The old store is only read, and `switchStore`, which
 * replaces one file, is all that makes the copy count. A run that fails or is cut off before that
 * has changed nothing, and the next starts at `single`. After it, the next only has to finish.
 */
import { defineChart } from "./chart.ts";

export interface GrowthContext {
  /** Whether the folders of these very machines have been written. */
  readonly hasFolders: boolean;
  readonly hasSwitched: boolean;
}

/** `done` says that the last action has succeeded. One that fails ends the run. */
export interface GrowthEvent {
  readonly type: "run" | "done";
}

export const growthChart = defineChart({
  id: "growth",
  types: {} as { context: GrowthContext; events: GrowthEvent },
  guards: {
    hasSwitched: ({ context }) => context.hasSwitched,
    hasFolders: ({ context }) => context.hasFolders,
  },
  actions: [
    "writeFolders",
    "meetNewServers",
    "stopServices",
    "copyStreams",
    "switchStore",
    "announceMasters",
    "resumeServices",
  ],
  initial: "single",
  states: {
    single: {
      on: {
        run: [
          { guard: "hasSwitched", target: "switched" },
          { guard: "hasFolders", target: "meeting" },
          "prepared",
        ],
      },
    },
    prepared: { type: "final", entry: "writeFolders" },
    meeting: { entry: "meetNewServers", on: { done: "pausing" } },
    pausing: { entry: "stopServices", on: { done: "copying" } },
    copying: { entry: "copyStreams", on: { done: { target: "switched", actions: "switchStore" } } },
    switched: { entry: "announceMasters", on: { done: "grown" } },
    grown: { type: "final", entry: "resumeServices" },
  },
});
