/** The host layer that carries checkpoint folders between agents, each as one tar in the store. */
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Input } from "../../actors/actor.ts";
import { CHECKPOINT_PREFIX, checkpointPrefix } from "../../protocol/checkpoints.ts";
import { codeOf } from "../../protocol/errors.ts";
import { CHECKPOINTED, type ProcessSpec, type TaskRef } from "../../protocol/process.ts";
import { keyOf } from "../../protocol/slot.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { persist, type Store } from "../files/store-client.ts";
import { createUserFinder, ownUser, type User } from "../launch/users.ts";
import { CannotStart } from "../system/errors.ts";
import { outputOf, runTar, type Tar } from "./checkpoint-tar.ts";
import { withLayer } from "./layer.ts";
import { sharing, TaskFolders } from "./task-folders.ts";

/** A folder waits this long for `storeCheckpoint`, which follows `gone` at once if at all. */
const KEEP_UNCLAIMED_MS = 10_000;

interface CheckpointOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly store: Store;
  readonly log: Logger;
  readonly anyUser?: boolean | undefined;
}

interface Carrier {
  readonly store: Store;
  readonly folders: TaskFolders;
  ownerOf(process: ProcessSpec): User;
}

export function withCheckpoints(
  inner: Host,
  { dir, store, log, anyUser }: CheckpointOptions,
): Host {
  const folders = new TaskFolders(dir, "checkpoints");
  const findUser = createUserFinder(anyUser ?? false);
  const unclaimed = new Map<string, { process: ProcessSpec; timer: NodeJS.Timeout }>();
  const closing = new AbortController();
  // A dump is the host's own work, and its files keep their owners.
  const ownerOf = ({ checkpoints, user }: ProcessSpec): User =>
    checkpoints?.by === "dump" ? ownUser() : findUser(user);
  const carrier: Carrier = { store, folders, ownerOf };

  async function save(
    { framework, task }: TaskRef,
    deliver: (input: Input) => void,
  ): Promise<void> {
    const key = keyOf(framework, task);
    const saved = unclaimed.get(key);
    unclaimed.delete(key);
    clearTimeout(saved?.timer);
    let name: string | null = null;
    try {
      if (saved === undefined) throw new Error("it has no checkpoint folder");
      const whole = prefixOf(saved.process) + task;
      await upload(carrier, saved.process, whole, closing.signal);
      name = whole;
    } catch (error) {
      log.warn({ framework, task, problem: messageOf(error) }, "could not store a checkpoint");
    }
    deliver({ type: "checkpointStored", framework, task, name });
    folders.remove({ framework, task });
  }

  return withLayer(inner, {
    concerns: (process) => process.checkpoints !== undefined,
    async prepare(process, { signal }) {
      const { by, from } = process.checkpoints ?? {};
      const checkpointDir = folders.make(process, ownerOf(process));
      if (from !== undefined) await fetch(carrier, process, from, signal);
      const told =
        by === "dump"
          ? process
          : sharing(process, checkpointDir, { ALLOT_CHECKPOINT_DIR: checkpointDir });
      return { ...told, prepared: { ...told.prepared, checkpointDir } };
    },
    perform(effect, deliver) {
      if (effect.type === "storeCheckpoint") void save(effect, deliver);
      return effect.type === "storeCheckpoint";
    },
    release(process, { exitCode }) {
      if (exitCode !== CHECKPOINTED) return folders.remove(process);
      const key = keyOf(process.framework, process.task);
      const drop = (): unknown => unclaimed.delete(key) && folders.remove(process);
      unclaimed.set(key, { process, timer: setTimeout(drop, KEEP_UNCLAIMED_MS).unref() });
    },
    close: () => closing.abort(),
  });
}

function upload(
  { store, folders, ownerOf }: Carrier,
  process: ProcessSpec,
  name: string,
  signal: AbortSignal,
): Promise<void> {
  let isUnfit = false;
  async function* archive(tar: Tar, output: PassThrough): AsyncGenerator<Uint8Array> {
    try {
      yield* outputOf(output, tar.done);
    } catch (error) {
      // Unless it was killed because the store gave up, the fault is the folder's own.
      isUnfit ||= !tar.child.killed;
      throw error;
    }
  }
  const put = (): Promise<void> => {
    const from = folders.pathOf(process);
    const tar = runTar(["-c", "--sparse", "."], from, ownerOf(process), signal);
    return store
      .put(CHECKPOINT_PREFIX + name, archive(tar, tar.child.stdout.pipe(new PassThrough())), signal)
      .finally(() => tar.child.kill("SIGKILL"));
  };
  return persist(put, signal, () => isUnfit);
}

async function fetch(
  { store, folders, ownerOf }: Carrier,
  process: ProcessSpec,
  name: string,
  signal: AbortSignal,
): Promise<void> {
  const owner = ownerOf(process);
  if (!name.startsWith(prefixOf(process))) {
    throw new CannotStart("no-checkpoint", "its checkpoint is another user's, or of another kind");
  }
  const unpack = async (): Promise<void> => {
    // Without --ignore-zeros, tar may exit before the stream has ended, which reads as a failure.
    const tar = runTar(["-x", "-p", "--ignore-zeros"], folders.make(process, owner), owner, signal);
    const reading = pipeline(store.read(CHECKPOINT_PREFIX + name, signal), tar.child.stdin);
    // The next try must not meet this tar in the folder. Tar's words say more than a broken pipe.
    const [read, unpacked] = await Promise.allSettled([reading, tar.done]);
    if (read.status === "rejected" && codeOf(read.reason) === undefined) throw read.reason;
    for (const result of [unpacked, read]) if (result.status === "rejected") throw result.reason;
  };
  await persist(unpack, signal).catch((error) => {
    if (signal.aborted) throw error;
    throw new CannotStart("no-checkpoint", `cannot fetch its checkpoint: ${messageOf(error)}`);
  });
}

function prefixOf({ framework, checkpoints, user }: ProcessSpec): string {
  return checkpointPrefix(framework, checkpoints?.by, user);
}
