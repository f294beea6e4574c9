/**
 * Whether an agent's machine can start tasks, as its executor sees it. A task that fails only raises
 * the question. The executor's own probe answers it, so no job can put an agent out of use. The end
 * of a task that could not start waits for the answer, which says whose fault it was.
 */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface HealthContext {
  /** The time of the next probe or, while it is healthy, the earliest. */
  readonly probeAtMs: number;
}

export type HealthEvent = Timed<
  "startFailed" | "taskFailed" | "probePassed" | "probeFailed" | "resume" | "tick"
>;

export const healthChart = defineChart({
  id: "health",
  types: {} as { context: HealthContext; events: HealthEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.probeAtMs },
  actions: ["probe", "blameTasks", "blameAgent", "pause", "withdraw", "rejoin"],
  initial: "healthy",
  states: {
    healthy: {
      on: { startFailed: "suspect", taskFailed: { guard: "isDue", target: "suspect" } },
    },
    suspect: {
      entry: "probe",
      on: {
        probePassed: { target: "healthy", actions: "blameTasks" },
        probeFailed: { target: "unhealthy", actions: "blameAgent" },
      },
    },
    unhealthy: {
      entry: ["withdraw", "pause"],
      on: {
        startFailed: { actions: "blameAgent" },
        tick: { guard: "isDue", target: "recovering" },
        resume: { target: "healthy", actions: "rejoin" },
      },
    },
    recovering: {
      entry: "probe",
      on: {
        startFailed: { actions: "blameAgent" },
        probePassed: { target: "healthy", actions: "rejoin" },
        probeFailed: "unhealthy",
        resume: { target: "healthy", actions: "rejoin" },
      },
    },
  },
});

export type HealthState = StateOf<typeof healthChart>;
