/**
 * Upgrades a batch journal of version 1 as it is opened. The apps journal is closed first, and its
 * contents go only once the batch journal has them, so after a crash at any point this runs again.
 */
import { setImmediate as nextTurn } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { APPS_JOURNAL_CLOSED, recordsFormat } from "../../frameworks/batch/stored/format.ts";
import type { Decoded } from "../../frameworks/batch/stored/version-1.ts";
import { pack } from "../../protocol/codec.ts";
import { checkVersion } from "../../protocol/stored-format.ts";
import type { Journal, JournalContents, OpenedJournal } from "../../runtime/ports.ts";
import {
  decodeEntry,
  decodeSnapshot,
  encodeEntry,
  encodeSnapshot,
} from "../../runtime/shell/records.ts";

/** The scheduler's heartbeats go out between two slices. */
const SLICE_MS = 20;

type Contents = Omit<JournalContents, "term">;

export interface AppsJournal extends Journal {
  /** Disturbs no writer, and creates nothing. */
  read(): Promise<JournalContents>;
}

/** It looks at the first bytes only, where every version puts its number: a snapshot may be huge. */
export function isVersion1({ snapshot, entries }: Contents): boolean {
  const head = (snapshot ?? entries[0])?.subarray(0, 16) ?? [];
  return Buffer.from(head).includes("version\x01");
}

export function decodeContents({ snapshot, entries }: Contents): Decoded {
  return {
    snapshot: snapshot && decodeSnapshot(snapshot),
    records: entries.flatMap((entry, at) => decodeEntry(entry, `journal entry ${at + 1}`)),
  };
}

/** The one snapshot that stands for both. */
export async function upgradedSnapshot(batch: Decoded, apps: Contents): Promise<Uint8Array> {
  const { upgradeJournals } = await import("../../frameworks/batch/stored/version-1.ts");
  const slices = upgradeJournals(batch, decodeContents(apps));
  for (let sinceMs = performance.now(); ; ) {
    const { done, value } = slices.next();
    if (done) return encodeSnapshot(value);
    if (performance.now() - sinceMs < SLICE_MS) continue;
    await nextTurn();
    sinceMs = performance.now();
  }
}

export function isClosed(apps: Contents): boolean {
  const { snapshot, records } = decodeContents(apps);
  return isDeepStrictEqual(records.at(-1) ?? snapshot, APPS_JOURNAL_CLOSED);
}

export function closedAppsSnapshot(): Uint8Array {
  return encodeSnapshot(APPS_JOURNAL_CLOSED);
}

export function upgrading(batch: Journal, apps: AppsJournal): Journal {
  return {
    async open(term) {
      const opened = await batch.open(term);
      if (opened === "fenced") return opened;
      const isEmpty = opened.snapshot === null && opened.entries.length === 0;
      if (!isEmpty && !isVersion1(opened)) return opened;
      try {
        const { term: appsTerm } = await apps.read();
        return isEmpty && appsTerm === 0 ? opened : await upgrade(opened, apps, appsTerm);
      } catch (error) {
        await opened.writer.close();
        throw error;
      }
    },
  };
}

async function upgrade(batch: OpenedJournal, journal: Journal, term: number) {
  const decoded = decodeContents(batch);
  // What is refused must be left as it was.
  for (const step of decoded.records as { version?: unknown }[])
    checkVersion(recordsFormat.name, step?.version, recordsFormat.version);
  // The shell opens again after this error, as after any other.
  const disturbed = new Error("a scheduler of the apps framework has opened its journal meanwhile");
  const apps = await journal.open(term);
  if (apps === "fenced") throw disturbed;
  try {
    // One that still runs can store nothing after this, and exits when it opens the journal again.
    if ((await apps.writer.append(encodeEntry([pack([APPS_JOURNAL_CLOSED])]))) === "fenced")
      throw disturbed;
    const snapshot = await upgradedSnapshot(decoded, apps);
    // Version 1 has jobs' variables in plain text.
    if ((await batch.writer.compact(snapshot, true)) === "fenced") return "fenced";
    await apps.writer.compact(closedAppsSnapshot(), true);
    return { snapshot, entries: [], writer: batch.writer };
  } finally {
    await apps.writer.close();
  }
}
