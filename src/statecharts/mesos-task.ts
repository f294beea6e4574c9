/**
 * A Mesos framework's task. Each change is told to the framework, which must acknowledge it. The
 * master's own refusal needs no acknowledgement.
 */
import { setup } from "xstate";
import { compile, named, type StateOf } from "./chart.ts";

export type MesosTaskEvent = {
  readonly type: "started" | "kill" | "ended" | "refused" | "allAcknowledged";
};

const ACTIONS = [
  "tellStarted",
  "tellKilling",
  "tellEnded",
  "tellRefused",
  "kill",
  "releaseOutcome",
  "forget",
] as const;

export const mesosTaskChart = compile(
  setup({
    types: { context: {} as object, events: {} as MesosTaskEvent },
    actions: named(ACTIONS),
  }).createMachine({
    id: "mesosTask",
    context: {},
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
  }),
  ACTIONS,
);

export type MesosTaskState = StateOf<typeof mesosTaskChart>;
