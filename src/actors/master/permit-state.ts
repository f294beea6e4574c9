/** What a leader knows of executors and voters. See protocol/permits.ts. */
import type { Address } from "../../protocol/address.ts";
import type { TaskRef } from "../../protocol/process.ts";
import type { Update } from "../../protocol/slot.ts";

/** An agent's executor, as of its latest check-in. */
export interface HeardExecutor {
  readonly address: Address;
  readonly generation: number;
  readonly number: number;
  readonly heardAtMs: number;
  /** By its receipt, the check-in was sent after this. */
  readonly sentAfterMs: number;
  readonly peer: Address | undefined;
  /** It may go by any panel with an id between these. */
  readonly oldestPanel: number;
  newestPanel: number;
  /** Of its latest permit. */
  receipt: { readonly text: string; readonly atMs: number } | null;
  readonly votes: number;
  /** A span of the leader's time in which it surely cast no vote that there is no leader. */
  readonly loyal: { readonly fromMs: number; toMs: number };
}

/** For an agent that is out of reach while its executor is not. Attempts are by `keyOf`. */
export interface Relay {
  readonly sinceMs: number;
  /** When the agent would have been lost, but for its executor. */
  readonly overdueAtMs: number;
  /** When its executor last told of an attempt that runs. */
  busyAtMs: number;
  readonly kills: Map<string, TaskRef>;
  /** The states that their frameworks have been told. */
  readonly passedOn: Map<string, Update["state"]>;
  /** Those whose outcomes nobody needs any more. */
  readonly settled: Set<string>;
  /** By framework, the ids of the attempts that it believes to be there. */
  readonly awaited: Map<string, readonly string[]>;
}

export interface SeatedPanel {
  readonly id: number;
  readonly size: number;
  readonly tickMs: number;
  /** Their executors, by agent. Some may be missing, if they were removed. */
  readonly voters: Map<string, string>;
  /** When the latest of those was. It may have voted until then. */
  removedAtMs?: number;
}

export interface Permits {
  /** All that an executor may still go by. */
  readonly panels: Map<number, SeatedPanel>;
  current: SeatedPanel | null;
  /** The ids of the newest panel, and of the newest that an earlier leader made. */
  lastId: number;
  inherited: number;
  /** Set only if there was such a panel. */
  tookOverAtMs: number;
  reviewAtMs: number;
  warnAtMs: number;
  /** When it last wrote to the registry to prove that it leads. */
  confirmedAtMs: number;
}

export function createPermits(): Permits {
  return {
    panels: new Map(),
    current: null,
    lastId: 0,
    inherited: 0,
    tookOverAtMs: -Infinity,
    reviewAtMs: -Infinity,
    warnAtMs: -Infinity,
    confirmedAtMs: -Infinity,
  };
}

/** An operator who removes an agent vouches that it is gone, so it votes no more. */
export function unseat({ panels }: Permits, agent: string, nowMs: number): void {
  for (const panel of panels.values()) if (panel.voters.has(agent)) panel.removedAtMs = nowMs;
}
