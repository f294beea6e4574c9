/** `allot backup` and `allot restore`. */
import { existsSync } from "node:fs";
import { type JournalContents, StorageDamaged, unlessDamaged } from "../../runtime/ports.ts";
import { retry } from "../../runtime/retry.ts";
import { findNatsServer } from "../local/nats-server.ts";
import { ServiceError } from "../settings/options.ts";
import {
  DEFAULT_SETTINGS,
  markOf,
  prepareFolder,
  readCluster,
  requireCluster,
  updateCluster,
} from "../state/folder.ts";
import { withLock } from "../state/processes.ts";
import { isVersion1 } from "../wiring/batch-upgrade.ts";
import { readArchive, restoreBlobs, writeArchive } from "./archive.ts";
import { type Held, loadState, type State, startGeneration } from "./generation.ts";
import { type Lost, openBackup, sealBackup } from "./keys.ts";
import {
  inspectJournal,
  inspectJournals,
  type JournalName,
  requireStopped,
  type Stores,
  withStores,
} from "./stores.ts";

/** In the registry's counters: which backup is being restored, so that this can be repeated. */
const RESTORED_FROM = "restoredFrom";
const MAX_READS = 8;
const REREAD_MS = 250;

export interface Summary {
  readonly takenAt: string;
  readonly jobs: number;
  readonly images: number;
}

function summarise(takenAt: string, { batch, registry }: State): Summary {
  return { takenAt, jobs: batch.jobs.size + batch.finished.size, images: registry.images.size };
}

/** A read that crosses a compaction may look like damage, so that is believed only if it stays. */
function readWhole(stores: Stores, name: JournalName): Promise<JournalContents> {
  return retry(
    async () => unlessDamaged(await inspectJournal(stores, name)),
    (error, reads) =>
      error instanceof StorageDamaged && reads < MAX_READS ? REREAD_MS : undefined,
  );
}

export async function backUp(
  dir: string,
  path: string,
): Promise<Summary & { keyPath: string | null }> {
  const cluster = requireCluster(dir);
  if (existsSync(path)) throw new ServiceError("usage", `${path} exists. Name a new file.`);
  return withLock(dir, "operation", () =>
    withStores(dir, cluster, async (stores) => {
      const takenAt = new Date().toISOString();
      const journals = {
        apps: await readWhole(stores, "apps"),
        batch: await readWhole(stores, "batch"),
        registry: await readWhole(stores, "registry"),
      };
      // A backup that would not load must fail now, and not on the day that it is needed.
      const state = await loadState(journals);
      const { revision: epoch } = await stores.lease.read();
      // That of a cluster which is yet to be upgraded is the way back to the first release.
      const key = isVersion1(journals.batch) ? undefined : await stores.keyFor();
      const contents = key ? sealBackup(journals, state, key) : { journals };
      await writeArchive(path, { takenAt, epoch, ...contents }, stores.blobs);
      return { ...summarise(takenAt, state), keyPath: key?.place ?? null };
    }),
  );
}

export async function restore(
  dir: string,
  path: string,
  { isEmbedded, keyFile }: { isEmbedded: boolean; keyFile: string | undefined },
): Promise<Summary & { held: Held; lost: Lost | null }> {
  const backup = await readArchive(path);
  const { takenAt, epoch } = backup;
  const { state, lost } = await openBackup(dir, backup, keyFile);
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
      const present = await inspectJournals(stores);
      await checkVacant(dir, stores, await loadState(present), state);
      await restoreBlobs(path, stores.blobs);
      const held = await startGeneration(dir, stores, state, { epoch, present });
      return { ...summarise(takenAt, state), held, lost };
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
  const { jobs, finished, schedules, secrets } = present.batch;
  const hasJobs = jobs.size + finished.size + schedules.all.size + secrets.all.size > 0;
  const isCutOff = isRepeat && markOf(dir, "batch").salvage().isUnderRepair;
  if ((hasJobs && !isCutOff) || (isSetUp && !isRepeat)) {
    throw new ServiceError(
      "usage",
      `The cluster in ${dir} has jobs, schedules, secrets, roles, tokens or images, and a backup restores ` +
        "only into an empty one. Set ALLOT_DIR to a new folder.",
    );
  }
  await requireStopped(dir, stores, "restore");
}
