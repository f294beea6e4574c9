/** A task, as its framework knows it: one outcome, however often and late the news comes. */
import { setup } from "xstate";
import { compile, named, type StateOf, type Timed } from "./chart.ts";

export type AttemptEvent = Timed<"running" | "suspended" | "unreachable" | "ended">;

const ACTIONS = ["notify", "forget"] as const;

export const attemptChart = compile(
  setup({
    types: { context: {} as object, events: {} as AttemptEvent },
    actions: named(ACTIONS),
  }).createMachine({
    id: "attempt",
    context: {},
    initial: "launching",
    on: { ended: ".ended" },
    states: {
      launching: { on: { running: "running", suspended: "suspended", unreachable: "unreachable" } },
      running: { entry: "notify", on: { suspended: "suspended", unreachable: "unreachable" } },
      suspended: { entry: "notify", on: { running: "running", unreachable: "unreachable" } },
      unreachable: { on: { running: "running", suspended: "suspended" } },
      ended: { type: "final", entry: ["forget", "notify"] },
    },
  }),
  ACTIONS,
);

export type AttemptState = StateOf<typeof attemptChart>;
