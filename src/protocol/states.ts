/** The words that requests and views share. Loads nothing. */
export const JOB_STATES = ["pending", "running", "succeeded", "failed", "cancelled"] as const;
export const TASK_STATES = [...JOB_STATES, "suspended", "lost"] as const;
export const USAGE_GROUPS = ["user", "role"] as const;
