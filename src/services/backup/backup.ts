/** `allot backup` and `allot restore`. */
import { existsSync } from "node:fs";
import type { Lease } from "../../runtime/ports.ts";
import { findNatsServer } from "../local/nats-server.ts";
import { ServiceError } from "../settings/options.ts";
import {
  DEFAULT_SETTINGS,
  prepareFolder,
  readCluster,
  requireCluster,
  updateCluster,
} from "../state/folder.ts";
import { runningServices, withLock } from "../state/processes.ts";
import { readArchive, restoreBlobs, writeArchive } from "./archive.ts";
import { loadState, type State, snapshotsOf, startGeneration } from "./generation.ts";
import { type Journals, type Stores, withStores } from "./stores.ts";

/** Agents refuse an epoch below one that they have seen. Past this, each costs them an election. */
const EPOCH_LEAP = 100;
/** In the registry's counters: which backup is being restored, so that this can be repeated. */
const RESTORED_FROM = "restoredFrom";

export interface Summary {
  readonly takenAt: string;
  readonly jobs: number;
  readonly images: number;
}

function summarise(takenAt: string, { batch, registry }: State): Summary {
  return { takenAt, jobs: batch.jobs.size + batch.finished.size, images: registry.images.size };
}

async function readJournals({ read }: Stores): Promise<Journals> {
  return { apps: await read("apps"), batch: await read("batch"), registry: await read("registry") };
}

export async function backUp(dir: string, path: string): Promise<Summary> {
  const cluster = requireCluster(dir);
  if (existsSync(path)) throw new ServiceError("usage", `${path} exists. Name a new file.`);
  return withLock(dir, "operation", () =>
    withStores(dir, cluster, async (stores) => {
      const takenAt = new Date().toISOString();
      const journals = await readJournals(stores);
      // A backup that would not load must fail now, and not on the day that it is needed.
      const summary = summarise(takenAt, await loadState(journals));
      const { revision: epoch } = await stores.lease.read();
      await writeArchive(path, { takenAt, epoch, journals }, stores.blobs);
      return summary;
    }),
  );
}

export async function restore(dir: string, path: string, isEmbedded: boolean): Promise<Summary> {
  const { takenAt, epoch, journals } = await readArchive(path);
  const state = await loadState(journals);
  state.registry.counters.set(RESTORED_FROM, Date.parse(takenAt));
  prepareFolder(dir);
  return withLock(dir, "operation", async () => {
    if (isEmbedded && readCluster(dir)?.bus === "nats") {
      throw new ServiceError(
        "usage",
        `--embedded: the cluster in ${dir} was created to run over NATS.`,
      );
    }
    const ownsNats = !isEmbedded && findNatsServer() !== undefined;
    const bus = ownsNats ? "nats" : "embedded";
    const cluster = await updateCluster(
      dir,
      (stored) => stored ?? { bus, ownsNats, gateways: {}, settings: DEFAULT_SETTINGS },
    );
    return withStores(dir, cluster, async (stores) => {
      const present = await readJournals(stores);
      await checkVacant(dir, stores, await loadState(present), state);
      await restoreBlobs(path, stores.blobs);
      const newEpoch = await raiseEpoch(stores.lease, epoch + EPOCH_LEAP);
      const term = Math.max(present.apps.term, present.batch.term);
      startGeneration(state, term);
      const snapshots = snapshotsOf(state);
      await replace(stores, "registry", newEpoch, snapshots.registry);
      await replace(stores, "apps", term, snapshots.apps);
      // Last, as a cluster with jobs is never restored into.
      await replace(stores, "batch", term, snapshots.batch);
      return summarise(takenAt, state);
    });
  });
}

async function checkVacant(
  dir: string,
  stores: Stores,
  present: State,
  restored: State,
): Promise<void> {
  const { tokens, images, roles, counters } = present.registry;
  const isSetUp =
    images.size + roles.size > 0 || [...tokens.values()].some(({ master }) => !master);
  const isRepeat = counters.get(RESTORED_FROM) === restored.registry.counters.get(RESTORED_FROM);
  if (present.batch.nextId > 1 || (isSetUp && !isRepeat)) {
    throw new ServiceError(
      "usage",
      `The cluster in ${dir} has jobs, roles, tokens or images, and a backup restores only into an ` +
        "empty one. Set ALLOT_DIR to a new folder.",
    );
  }
  if (runningServices(dir).some(({ kind }) => kind !== "nats") || (await stores.isLed())) {
    throw new ServiceError(
      "usage",
      "The cluster is running. Stop all of it but NATS, then restore.",
    );
  }
}

async function raiseEpoch(lease: Lease, least: number): Promise<number> {
  let { revision } = await lease.read();
  do {
    const won = await lease.claim(revision, "master.restore._");
    if (won === null) throw disturbed();
    revision = won;
  } while (revision < least);
  return revision;
}

async function replace(
  stores: Stores,
  name: keyof Journals,
  term: number,
  snapshot: Uint8Array,
): Promise<void> {
  const opened = await stores.journal(name).open(term);
  if (opened === "fenced") throw disturbed();
  const outcome = await opened.writer.compact(snapshot).finally(() => opened.writer.close());
  if (outcome === "fenced") throw disturbed();
}

function disturbed(): ServiceError {
  return new ServiceError("failed", "A service started meanwhile. Stop it, then restore again.");
}
