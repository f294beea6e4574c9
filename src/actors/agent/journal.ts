/**
 * What an agent journals. It is little, as the executor knows the rest and nothing runs without the
 * executor: each attempt is written down before it can start, so that "never started" is true.
 */
import type { StopCause } from "../../protocol/messages.ts";
import { isEnding, keyOf, type Update } from "../../protocol/slot.ts";
import type { Stored } from "../../protocol/stored-format.ts";
import { agentRecordFormat, agentSnapshotFormat, type StoredAttempt } from "./journal-format.ts";

export interface KnownAttempt {
  readonly framework: string;
  readonly id: string;
  /** The latest news; undefined if it has not been seen to start. */
  update?: Update | undefined;
  /** Set once it has to be stopped, so that the order survives a restart. */
  stopCause?: StopCause | undefined;
}

export interface JournalState {
  /** Counts the agent's own starts. To its executor, this is the epoch. */
  incarnation: number;
  /** Counts executors. */
  generation: number;
  /** The newest master's. */
  epoch: number;
  life: number;
  /** Until their frameworks have stored their outcomes. */
  readonly attempts: Map<string, KnownAttempt>;
}

export type JournalRecord = Stored<typeof agentRecordFormat>;

export function emptyJournal(): JournalState {
  return { incarnation: 0, generation: 0, epoch: 0, life: 0, attempts: new Map() };
}

export function hasEnded({ update }: KnownAttempt): boolean {
  return update !== undefined && isEnding(update);
}

export function applyRecord(journal: JournalState, record: JournalRecord): void {
  switch (record.type) {
    case "started":
      journal.incarnation = record.incarnation;
      break;
    case "joined":
      journal.epoch = record.epoch;
      if (record.life === journal.life) break;
      journal.life = record.life;
      // Their frameworks were told that they are lost, and may be running them elsewhere.
      for (const attempt of journal.attempts.values())
        attempt.stopCause = { state: "lost", reason: "agent-lost" };
      break;
    case "launched": {
      const { framework } = record;
      for (const key of record.forgotten) journal.attempts.delete(key);
      for (const id of record.tasks) journal.attempts.set(keyOf(framework, id), { framework, id });
      break;
    }
    case "orphaned":
      journal.generation = record.generation;
      journal.attempts.clear();
      for (const { framework, id, update, doom: stopCause } of record.tasks) {
        journal.attempts.set(keyOf(framework, id), { framework, id, update, stopCause });
      }
      break;
  }
}

export function storedForm({ framework, id, update, stopCause }: KnownAttempt): StoredAttempt {
  return { framework, id, update, doom: stopCause };
}

export function snapshotJournal({ attempts, ...counters }: JournalState): object {
  return agentSnapshotFormat.write({
    ...counters,
    tasks: Array.from(attempts.values(), storedForm),
  });
}

export function restoreJournal(snapshot: unknown, records: readonly unknown[]): JournalState {
  const journal = emptyJournal();
  if (snapshot !== null) {
    const { incarnation, generation, epoch, life, tasks } = agentSnapshotFormat.read(snapshot);
    Object.assign(journal, { incarnation, epoch, life });
    applyRecord(journal, { type: "orphaned", generation, tasks });
  }
  for (const record of records) applyRecord(journal, agentRecordFormat.read(record));
  return journal;
}
