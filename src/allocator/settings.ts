export const POLICIES = ["default", "fcfs", "easy", "ubis"] as const;
export type Policy = (typeof POLICIES)[number];

/** W1 to W7 of the priority function. */
export type PriorityWeights = readonly [number, number, number, number, number, number, number];

export interface AllocatorSettings {
  readonly policy: Policy;
  /** How long a demand waits for an agent that it prefers. */
  readonly localityWaitMs: number;
  /** A hold with no known start idles resources this long at first, then lets go for as long. */
  readonly holdPatienceMs: number;
  /** Seeds the lottery for contested agents. */
  readonly seed: number;
  readonly priorityWeights: PriorityWeights;
  /** The most work that an interactive job may cost an `auto` task. */
  readonly maxLostWorkMs: number;
  /** The largest part of the cluster, from 0 to 1, that interactive jobs may have. */
  readonly interactiveShare: number;
}

export const ALLOCATOR_DEFAULTS: AllocatorSettings = {
  policy: "default",
  localityWaitMs: 3000,
  holdPatienceMs: 600_000,
  seed: 1,
  priorityWeights: [0.07, 0.13, 0.1, 0.1, 0.16, 0.2, 0.24],
  maxLostWorkMs: 300_000,
  interactiveShare: 1,
};
