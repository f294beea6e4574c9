/** All that a cluster stores centrally, opened from beside its services. */
import { join } from "node:path";
import { address, LEADER } from "../../protocol/address.ts";
import { fileBlobs } from "../../runtime/embedded/file-blobs.ts";
import { fileJournal, readFileJournal } from "../../runtime/embedded/file-journal.ts";
import { fileLease } from "../../runtime/embedded/file-lease.ts";
import { natsJournal, readNatsJournal } from "../../runtime/nats/journal.ts";
import { natsLease } from "../../runtime/nats/lease.ts";
import type { Blobs, Journal, JournalContents, Lease } from "../../runtime/ports.ts";
import { createRequester } from "../../runtime/requests.ts";
import { retry } from "../../runtime/retry.ts";
import { undoStart } from "../local/down.ts";
import { Startup } from "../local/startup.ts";
import { joinBus } from "../process/bus.ts";
import { type ClusterFile, newInstance, privateFolder } from "../state/folder.ts";
import { runningServices } from "../state/processes.ts";

/** In the order of reading. Each knows of all that those before it refer to. */
export const JOURNALS = ["apps", "batch", "registry"] as const;
export type JournalName = (typeof JOURNALS)[number];

export type Journals = Readonly<Record<JournalName, JournalContents>>;

/** A read that crosses a compaction, or an election in NATS, is made again. */
const MAX_READS = 40;
const REREAD_MS = 250;
const LEADER_PATIENCE_MS = 1500;

export interface Stores {
  readonly lease: Lease;
  readonly blobs: Blobs;
  /** Disturbs no writer. */
  read(name: JournalName): Promise<JournalContents>;
  journal(name: JournalName): Journal;
  /** Whether a master leads, on whichever machine. */
  isLed(): Promise<boolean>;
}

/** Starts the cluster's own nats-server for the while, if that is down. */
export async function withStores<Result>(
  dir: string,
  cluster: ClusterFile,
  use: (stores: Stores) => Promise<Result>,
): Promise<Result> {
  if (cluster.bus === "embedded") return use(inFiles(dir));
  const before = runningServices(dir);
  const startup = new Startup(dir);
  try {
    if (cluster.ownsNats && cluster.host === undefined) await startup.nats();
    return await overNats(dir, use);
  } finally {
    await undoStart(dir, startup.started, before);
    startup.release();
  }
}

function inFiles(dir: string): Stores {
  const journals = privateFolder(dir, "journals");
  return {
    lease: fileLease(join(journals, "lease")),
    blobs: fileBlobs(join(dir, "blobs")),
    read: (name) => reread(() => readFileJournal(join(journals, name))),
    journal: (name) => fileJournal(join(journals, name)),
    isLed: async () => false,
  };
}

async function overNats<Result>(
  dir: string,
  use: (stores: Stores) => Promise<Result>,
): Promise<Result> {
  const { bus, blobs, connection, storeOptions, close } = await joinBus(dir, "allot backup");
  const requester = createRequester(bus, address("gateway", "backup", newInstance()));
  const askLeader = () =>
    requester.request(LEADER, { type: "status" }, { timeoutMs: LEADER_PATIENCE_MS });
  try {
    const options = storeOptions();
    return await use({
      lease: natsLease(connection, options),
      blobs,
      read: (name) => reread(() => readNatsJournal(connection, name)),
      journal: (name) => natsJournal(connection, name, options),
      isLed: async () => "result" in (await askLeader()),
    });
  } finally {
    requester.close();
    await close();
  }
}

function reread(read: () => Promise<JournalContents>): Promise<JournalContents> {
  return retry(read, (_, reads) => (reads < MAX_READS ? REREAD_MS : undefined));
}
