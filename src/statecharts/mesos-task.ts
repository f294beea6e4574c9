/**
 * A Mesos framework's task. Each change is told to the framework, which must acknowledge it. The
 * master's own refusal needs no acknowledgement.
 */
import { defineChart, type StateOf } from "./chart.ts";

export type MesosTaskEvent = {
  readonly type: "started" | "kill" | "ended" | "refused" | "allAcknowledged";
};

export const mesosTaskChart = defineChart({
  id: "mesosTask",
  types: {} as { events: MesosTaskEvent },
  actions: [
    "tellStarted",
    "tellKilling",
    "tellEnded",
    "tellRefused",
    "kill",
    "releaseOutcome",
    "forget",
  ],
  initial: "staging",
  states: {
    staging: {
      on: {
        started: "running",
        kill: { actions: "kill" },
        ended: "ended",
        refused: { target: "forgotten", actions: "tellRefused" },
      },
    },
    running: { entry: "tellStarted", on: { kill: "killing", ended: "ended" } },
    killing: { entry: ["tellKilling", "kill"], on: { ended: "ended" } },
    // Its agent keeps the outcome meanwhile, for a new leader to tell again.
    ended: {
      entry: "tellEnded",
      on: { allAcknowledged: { target: "forgotten", actions: "releaseOutcome" } },
    },
    forgotten: { type: "final", entry: "forget" },
  },
});

export type MesosTaskState = StateOf<typeof mesosTaskChart>;
