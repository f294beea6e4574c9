/**
 * A backup holds the jobs twice: whole and encrypted, and in the open without secrets and variables.
 * So whoever has lost the key still gets back all the rest.
 */
import { randomBytes } from "node:crypto";
import { countRedacted, redact } from "../../frameworks/batch/stored/redacting.ts";
import { snapshotTable } from "../../frameworks/batch/stored/snapshot.ts";
import { messageOf } from "../../runtime/log.ts";
import type { JournalContents } from "../../runtime/ports.ts";
import { StoreKey, unsealed } from "../../runtime/sealing.ts";
import { encodeSnapshot } from "../../runtime/shell/records.ts";
import { ServiceError } from "../settings/options.ts";
import { readBusAccess } from "../state/folder.ts";
import { keyOfSecret, keyPathIn, readStoreKey } from "../trust/store-key.ts";
import { closedAppsSnapshot } from "../wiring/batch-upgrade.ts";
import type { Backup } from "./archive.ts";
import { loadState, type State } from "./generation.ts";
import type { Journals } from "./stores.ts";

/** What a restore without the key has left out. */
export interface Lost {
  readonly secrets: number;
  readonly jobs: number;
  readonly schedules: number;
  /** Where the key was when the backup was made. */
  readonly keyPath: string;
}

/** `state` is what `journals` hold, and is left without its secrets. */
export function sealBackup(
  journals: Journals,
  { batch }: State,
  key: StoreKey,
): Pick<Backup, "journals" | "key" | "sealed"> {
  const only = (snapshot: Uint8Array): JournalContents => ({
    term: journals.batch.term,
    snapshot,
    entries: [],
  });
  const sealed = only(key.seal(encodeSnapshot(snapshotTable(batch))));
  const secrets = batch.secrets.all.size;
  redact(batch);
  const open = only(encodeSnapshot(snapshotTable(batch)));
  return {
    journals: { ...journals, batch: open, apps: only(closedAppsSnapshot()) },
    key: { id: key.id, path: key.place, secrets },
    sealed,
  };
}

/** `keyFile` is the one that the user has named, if any. */
export async function openBackup(
  dir: string,
  { journals, key: noted, sealed }: Backup,
  keyFile: string | undefined,
): Promise<{ state: State; lost: Lost | null }> {
  if (!noted || !sealed) return { state: await loadState(journals), lost: null };
  const key = keyFile === undefined ? findKey(dir, noted) : namedKey(keyFile, noted.id);
  if (key !== undefined)
    return { state: await loadState({ ...journals, batch: unsealed(sealed, key) }), lost: null };
  const state = await loadState(journals);
  for (const job of state.batch.jobs.values())
    Object.assign(job, { origin: { ...job.origin, secret: randomBytes(16).toString("hex") } });
  const lost = { ...countRedacted(state.batch), secrets: noted.secrets, keyPath: noted.path };
  return { state, lost };
}

function namedKey(path: string, id: string): StoreKey {
  let key: StoreKey | undefined;
  try {
    key = readStoreKey(path);
  } catch (error) {
    throw new ServiceError("usage", `--key: ${messageOf(error)}`);
  }
  if (key?.id === id) return key;
  const problem = key ? `holds the key ${key.id}, and the backup needs ${id}` : "does not exist";
  throw new ServiceError("usage", `--key: ${path} ${problem}.`);
}

/** In the folder, by the folder's secret, or where it was when the backup was made. */
function findKey(dir: string, { id, path }: NonNullable<Backup["key"]>): StoreKey | undefined {
  const secret = readBusAccess(dir)?.secret;
  const candidates = [
    secret === undefined ? undefined : new StoreKey(keyOfSecret(secret), dir),
    ...[keyPathIn(dir), path].map(readIfKey),
  ];
  return candidates.find((key) => key?.id === id);
}

function readIfKey(path: string): StoreKey | undefined {
  try {
    return readStoreKey(path);
  } catch {
    // That folder may be another user's by now.
    return undefined;
  }
}
