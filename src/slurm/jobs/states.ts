/** Slurm's states of a job, and how allot's map to them. */
import type { Job, Task } from "../../protocol/views.ts";

/** With their short forms. allot has no use for those from `PREEMPTED` on, but filters name them. */
export const STATES = {
  PENDING: "PD",
  RUNNING: "R",
  SUSPENDED: "S",
  COMPLETING: "CG",
  COMPLETED: "CD",
  CANCELLED: "CA",
  FAILED: "F",
  TIMEOUT: "TO",
  NODE_FAIL: "NF",
  OUT_OF_MEMORY: "OOM",
  PREEMPTED: "PR",
  BOOT_FAIL: "BF",
  DEADLINE: "DL",
  CONFIGURING: "CF",
  RESIZING: "RS",
  RESV_DEL_HOLD: "RD",
  REQUEUED: "RQ",
  REQUEUE_FED: "RF",
  REQUEUE_HOLD: "RH",
  REVOKED: "RV",
  SIGNALING: "SI",
  SPECIAL_EXIT: "SE",
  STAGE_OUT: "SO",
  STOPPED: "ST",
} as const;

export type State = keyof typeof STATES;

export const ALL_STATES = Object.keys(STATES) as State[];
export const UNENDED: readonly State[] = ["PENDING", "RUNNING", "SUSPENDED", "COMPLETING"];

/** By its long or short name, in any letter case. */
export function stateNamed(typed: string): State | undefined {
  return ALL_STATES.find((state) =>
    [state, STATES[state]].some((one) => one === typed.toUpperCase()),
  );
}

const FAILURES: Readonly<Record<string, State>> = {
  "time-limit": "TIMEOUT",
  "out-of-memory": "OUT_OF_MEMORY",
  preempted: "PREEMPTED",
};

export function stateOf(job: Job, { state, reason }: Pick<Task, "state" | "reason">): State {
  switch (state) {
    case "pending":
      return "PENDING";
    case "running":
    case "suspended":
      if (job.reason !== null) return "COMPLETING";
      return state === "running" ? "RUNNING" : "SUSPENDED";
    case "succeeded":
      return "COMPLETED";
    case "lost":
      return "NODE_FAIL";
    case "failed":
    case "cancelled":
      return FAILURES[reason ?? ""] ?? (state === "failed" ? "FAILED" : "CANCELLED");
  }
}
