/** Apart from the schemas, so that clients can check them without loading those. */
export const MAX_TASKS_PER_STEP = 2000;
export const MAX_RANKS_PER_TASK = 1024;
export const MAX_GPUS_PER_TASK = 256;
/** How long a step may be told to outlast its client's silence. */
export const MAX_PATIENCE_MS = 7 * 86_400_000;
