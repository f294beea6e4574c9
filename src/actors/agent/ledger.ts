/**
 * What an agent journals. It is little, as the executor knows the rest and nothing runs without the
 * executor: every task is written down before it can start, so that "never started" is the truth.
 */
import type { Doom } from "../../protocol/messages.ts";
import { isEnding, keyOf, type Update } from "../../protocol/slot.ts";

export const LEDGER_VERSION = 1;

export interface KnownTask {
  readonly framework: string;
  readonly id: string;
  /** The latest news; undefined if it has not been seen to start. */
  update?: Update | undefined;
  /** Set once it has to be stopped, so that the order survives a restart. */
  doom?: Doom | undefined;
}

export interface Ledger {
  /** Counts the agent's own starts. To its executor, this is the epoch. */
  incarnation: number;
  /** Counts executors. */
  generation: number;
  /** The newest master's. */
  epoch: number;
  life: number;
  /** Until their frameworks have stored their outcomes. */
  readonly tasks: Map<string, KnownTask>;
}

export type LedgerRecord = { readonly version?: number } & (
  | { readonly type: "started"; readonly incarnation: number }
  | { readonly type: "joined"; readonly epoch: number; readonly life: number }
  /** `forgotten` rides along, as forgetting late does no harm and saves a write. */
  | {
      readonly type: "launched";
      readonly framework: string;
      readonly tasks: readonly string[];
      readonly forgotten: readonly string[];
    }
  /** The executor is gone, so these outcomes have no other keeper. */
  | { readonly type: "orphaned"; readonly generation: number; readonly tasks: readonly KnownTask[] }
);

export function emptyLedger(): Ledger {
  return { incarnation: 0, generation: 0, epoch: 0, life: 0, tasks: new Map() };
}

export function hasEnded({ update }: KnownTask): boolean {
  return update !== undefined && isEnding(update);
}

export function applyRecord(ledger: Ledger, record: LedgerRecord): void {
  switch (record.type) {
    case "started":
      ledger.incarnation = record.incarnation;
      break;
    case "joined":
      ledger.epoch = record.epoch;
      if (record.life === ledger.life) break;
      ledger.life = record.life;
      // Their frameworks were told that they are lost, and may be running them elsewhere.
      for (const task of ledger.tasks.values()) task.doom = { state: "lost", reason: "agent-lost" };
      break;
    case "launched": {
      const { framework } = record;
      for (const key of record.forgotten) ledger.tasks.delete(key);
      for (const id of record.tasks) ledger.tasks.set(keyOf(framework, id), { framework, id });
      break;
    }
    case "orphaned":
      ledger.generation = record.generation;
      ledger.tasks.clear();
      for (const task of record.tasks)
        ledger.tasks.set(keyOf(task.framework, task.id), { ...task });
      break;
  }
}

type Snapshot = Omit<Ledger, "tasks"> & { version: number; tasks: KnownTask[] };

export function snapshotLedger(ledger: Ledger): Snapshot {
  return { ...ledger, version: LEDGER_VERSION, tasks: [...ledger.tasks.values()] };
}

export function restoreLedger(snapshot: unknown, records: readonly unknown[]): Ledger {
  const ledger = emptyLedger();
  if (snapshot !== null) {
    const { incarnation, generation, epoch, life, tasks } = snapshot as Snapshot;
    Object.assign(ledger, { incarnation, epoch, life });
    applyRecord(ledger, { type: "orphaned", generation, tasks });
  }
  for (const record of records) applyRecord(ledger, record as LedgerRecord);
  return ledger;
}
