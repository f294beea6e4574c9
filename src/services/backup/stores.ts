/** All that a cluster stores centrally, opened from beside its services. */
import { statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { address, LEADER } from "../../protocol/address.ts";
import { NewerFormat } from "../../protocol/stored-format.ts";
import { fileBlobs } from "../../runtime/embedded/file-blobs.ts";
import { mendableFileJournal } from "../../runtime/embedded/file-journal.ts";
import { fileLease } from "../../runtime/embedded/file-lease.ts";
import { NatsUnreachable } from "../../runtime/nats/connection.ts";
import { mendableNatsJournal } from "../../runtime/nats/journal-repair.ts";
import { dropNatsLease, natsLease } from "../../runtime/nats/lease.ts";
import { natsCommand } from "../../runtime/nats/server-command.ts";
import type {
  Blobs,
  Findings,
  JournalContents,
  Lease,
  MendableJournal,
} from "../../runtime/ports.ts";
import { createRequester } from "../../runtime/requests.ts";
import { retry } from "../../runtime/retry.ts";
import { type KeyFor, sealingMendable, WrongKey } from "../../runtime/sealing.ts";
import { undoStart } from "../local/down.ts";
import { findNatsServer } from "../local/nats-server.ts";
import { Startup } from "../local/startup.ts";
import { joinBus } from "../process/bus.ts";
import { ServiceError } from "../settings/options.ts";
import {
  type BusAccess,
  type ClusterFile,
  markOf,
  newInstance,
  privateFolder,
  readBusAccess,
  readCluster,
} from "../state/folder.ts";
import { runningServices } from "../state/processes.ts";
import { obtainStoreKey, randomKey, sharedKey } from "../trust/store-key.ts";

/** In the order of reading. Each knows of all that those before it refer to. */
export const JOURNALS = ["apps", "batch", "registry"] as const;
export type JournalName = (typeof JOURNALS)[number];

export type Journals = Readonly<Record<JournalName, JournalContents>>;

/** A read that meets a takeover, or an election in NATS, is made again. */
const MAX_READS = 40;
const REREAD_MS = 250;
const LEADER_PATIENCE_MS = 1500;

export interface Stores {
  readonly lease: Lease;
  readonly blobs: Blobs;
  readonly keyFor: KeyFor;
  journal(name: JournalName): MendableJournal;
  /** Clears a lease that cannot be read. */
  dropLease(): Promise<void>;
  /** Whether a master leads, on whichever machine. */
  isLed(): Promise<boolean>;
}

/** Starts the cluster's own nats-server for the while, if that is down. */
export async function withStores<Result>(
  dir: string,
  cluster: ClusterFile,
  use: (stores: Stores) => Promise<Result>,
): Promise<Result> {
  if (cluster.bus === "embedded") return use(withKey(inFiles(dir)));
  const before = runningServices(dir);
  const startup = new Startup(dir);
  try {
    if (cluster.ownsNats && (cluster.host === undefined || canStartAlone(dir)))
      await startup.nats();
    return await overNats(dir, (stores) => use(withKey(stores)));
  } finally {
    await undoStart(dir, startup.started, before);
    startup.release();
  }
}

/** Of a folder from `init`. A server that another user started would leave files that its own cannot open. */
function canStartAlone(dir: string): boolean {
  const isOnlyServer = readBusAccess(dir)?.servers.length === 1;
  return isOnlyServer && statSync(dir).uid === process.getuid?.() && findNatsServer() !== undefined;
}

function withHowToStart(dir: string, error: unknown): unknown {
  const isDown = error instanceof ServiceError && error.cause instanceof NatsUnreachable;
  if (!isDown || readCluster(dir)?.host === undefined) return error;
  const servers = readBusAccess(dir)?.servers.length ?? 1;
  const where = servers === 1 ? "" : " on each master's machine";
  return new ServiceError(
    "failed",
    `The cluster's store is in NATS, which does not answer: ${error.message}. Start NATS alone${where}, ` +
      `with "systemctl start allot-nats" or "env -C ${dir} ${natsCommand(servers)}", and run this again.`,
  );
}

function withKey(stores: Stores): Stores {
  const { journal, keyFor } = stores;
  return {
    ...stores,
    journal: (name) => (name === "batch" ? sealingMendable(journal(name), keyFor) : journal(name)),
  };
}

function inFiles(dir: string): Stores {
  const journals = privateFolder(dir, "journals");
  return {
    lease: fileLease(join(journals, "lease")),
    blobs: fileBlobs(join(dir, "blobs")),
    keyFor: (id) => obtainStoreKey(dir, randomKey, id),
    journal: (name) => mendableFileJournal(join(journals, name), markOf(dir, name)),
    dropLease: () => rm(join(journals, "lease"), { force: true }),
    isLed: async () => false,
  };
}

async function overNats<Result>(
  dir: string,
  use: (stores: Stores) => Promise<Result>,
): Promise<Result> {
  const joined = await joinBus(dir, "allot backup").catch((error: unknown) => {
    throw withHowToStart(dir, error);
  });
  const { bus, blobs, connection, storeOptions, close } = joined;
  const requester = createRequester(bus, address("gateway", "backup", newInstance()));
  const askLeader = () =>
    requester.request(LEADER, { type: "status" }, { timeoutMs: LEADER_PATIENCE_MS });
  try {
    const options = storeOptions();
    return await use({
      lease: natsLease(connection, options),
      blobs,
      keyFor: (id) => obtainStoreKey(dir, sharedKey(readBusAccess(dir) as BusAccess, joined), id),
      journal: (name) => mendableNatsJournal(connection, name, options, markOf(dir, name)),
      dropLease: () => dropNatsLease(connection),
      isLed: async () => "result" in (await askLeader()),
    });
  } finally {
    requester.close();
    await close();
  }
}

export function inspectJournal(stores: Stores, name: JournalName): Promise<Findings> {
  return retry(
    () => stores.journal(name).inspect(),
    (error, reads) =>
      error instanceof NewerFormat || error instanceof WrongKey || reads === MAX_READS
        ? undefined
        : REREAD_MS,
  );
}

export async function inspectJournals(stores: Stores): Promise<Record<JournalName, Findings>> {
  const read = (name: JournalName) => inspectJournal(stores, name);
  return { apps: await read("apps"), batch: await read("batch"), registry: await read("registry") };
}

export async function requireStopped(dir: string, stores: Stores, verb: string): Promise<void> {
  if (runningServices(dir).every(({ kind }) => kind === "nats") && !(await stores.isLed())) return;
  throw new ServiceError("usage", `The cluster is running. Stop all of it but NATS, then ${verb}.`);
}
