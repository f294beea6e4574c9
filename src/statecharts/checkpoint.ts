/**
 * One generation of a gang's checkpoint, as its framework sees it: quiesce every member, save all,
 * then commit. Anything short of that leaves the generation before in force. A lone task is a gang
 * of one, which has nobody to wait for.
 */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface CheckpointContext {
  readonly members: number;
  /** Frozen now, and ended with a stored checkpoint. */
  quiesced: number;
  saved: number;
}

/** `failed`: a member has ended with no checkpoint. `resumed`: none is frozen any more. */
type CheckpointEvent = Timed<"quiesced" | "resumed" | "saved" | "failed">;

const save = { guard: "allQuiesced", target: "saving", actions: "save" } as const;

export const checkpointChart = defineChart({
  id: "checkpoint",
  types: {} as { context: CheckpointContext; events: CheckpointEvent },
  guards: {
    allQuiesced: ({ context }) => context.quiesced + context.saved === context.members,
    allSaved: ({ context }) => context.saved === context.members,
  },
  actions: ["save", "commit"],
  initial: "running",
  // Only ends are journaled, so a successor may hear of one in any state.
  on: {
    saved: [{ guard: "allSaved", target: ".committed" }, { target: ".saving" }],
    failed: ".aborted",
  },
  states: {
    running: { on: { quiesced: [save, { target: "quiescing" }] } },
    quiescing: { on: { quiesced: save, resumed: "running" } },
    saving: { on: { quiesced: save, resumed: "running" } },
    committed: { type: "final", entry: "commit" },
    aborted: { type: "final" },
  },
});

export type CheckpointState = StateOf<typeof checkpointChart>;
