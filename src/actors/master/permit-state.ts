/** What a leader knows of executors and voters. See protocol/permits.ts. */
import type { Address } from "../../protocol/address.ts";
import type { TaskRef } from "../../protocol/process.ts";

/** An agent's executor, as of its latest check-in. */
export interface HeardExecutor {
  readonly address: Address;
  readonly generation: number;
  readonly number: number;
  readonly heardAtMs: number;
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

/** For an agent that is out of reach while its executor is not. Both are by `keyOf`. */
export interface Relay {
  readonly kills: Map<string, TaskRef>;
  /** Endings that their frameworks have been told. */
  readonly passedOn: Set<string>;
}

export interface SeatedPanel {
  readonly id: number;
  readonly size: number;
  readonly tickMs: number;
  /** Their executors, by agent. Some may be missing, if they were removed. */
  readonly voters: Map<string, string>;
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
  confirmedUntilMs: number;
}

export function createPermits(): Permits {
  return {
    panels: new Map(),
    current: null,
    lastId: 0,
    inherited: 0,
    tookOverAtMs: -Infinity,
    reviewAtMs: -Infinity,
    confirmedUntilMs: -Infinity,
  };
}
