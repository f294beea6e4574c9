/** The host layer that carries checkpoint folders between agents, each as one tar stream in Blobs. */
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Input } from "../../actors/actor.ts";
import { toToken } from "../../protocol/address.ts";
import { CHECKPOINTED, type ProcessSpec, type TaskRef } from "../../protocol/process.ts";
import { keyOf } from "../../protocol/slot.ts";
import { backOffMs } from "../../protocol/time.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Blobs, Host } from "../../runtime/ports.ts";
import { retry } from "../../runtime/retry.ts";
import { createUserFinder, ownUser, type User } from "../launch/users.ts";
import { CannotStart } from "../system/errors.ts";
import { outputOf, runTar, type Tar } from "./checkpoint-tar.ts";
import { withLayer } from "./layer.ts";
import { sharing, TaskFolders } from "./task-folders.ts";

/** The number is the format's. */
export const CHECKPOINT_PREFIX = "checkpoints/1/";
/** To store or to fetch one, with a pause that doubles: enough to outlast a restart of NATS. */
const MAX_TRIES = 5;
const FIRST_PAUSE_MS = 250;
/** A folder waits this long for `storeCheckpoint`, which follows `gone` at once if at all. */
const KEEP_UNCLAIMED_MS = 10_000;

interface CheckpointOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly blobs: Blobs;
  readonly log: Logger;
  readonly anyUser?: boolean | undefined;
}

interface Carrier {
  readonly blobs: Blobs;
  readonly folders: TaskFolders;
  ownerOf(process: ProcessSpec): User;
}

export function withCheckpoints(
  inner: Host,
  { dir, blobs, log, anyUser }: CheckpointOptions,
): Host {
  const folders = new TaskFolders(dir, "checkpoints");
  const findUser = createUserFinder(anyUser ?? false);
  const unclaimed = new Map<string, { process: ProcessSpec; timer: NodeJS.Timeout }>();
  const closing = new AbortController();
  // A dump is the host's own work, and its files keep their owners.
  const ownerOf = ({ checkpoints, user }: ProcessSpec): User =>
    checkpoints?.by === "dump" ? ownUser() : findUser(user);
  const carrier: Carrier = { blobs, folders, ownerOf };

  async function store(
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
      const whole = kindOf(saved.process) + task;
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
      if (effect.type === "storeCheckpoint") void store(effect, deliver);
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
  { blobs, folders, ownerOf }: Carrier,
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
    return blobs
      .put(CHECKPOINT_PREFIX + name, archive(tar, tar.child.stdout.pipe(new PassThrough())))
      .finally(() => tar.child.kill("SIGKILL"));
  };
  return persist(put, () => isUnfit, signal);
}

async function fetch(
  { blobs, folders, ownerOf }: Carrier,
  process: ProcessSpec,
  name: string,
  signal: AbortSignal,
): Promise<void> {
  const owner = ownerOf(process);
  if (!name.startsWith(kindOf(process))) {
    throw new CannotStart("no-checkpoint", "its checkpoint is another user's, or of another kind");
  }
  const unpack = async (): Promise<void> => {
    const bytes = await blobs.get(CHECKPOINT_PREFIX + name);
    if (bytes === null)
      throw new CannotStart("no-checkpoint", "its checkpoint is no longer stored");
    // Without --ignore-zeros, tar may exit before the stream has ended, which reads as a failure.
    const tar = runTar(["-x", "-p", "--ignore-zeros"], folders.make(process, owner), owner, signal);
    await Promise.all([pipeline(bytes, tar.child.stdin), tar.done]);
  };
  await persist(unpack, (error) => error instanceof CannotStart, signal).catch((error) => {
    if (error instanceof CannotStart || signal.aborted) throw error;
    throw new CannotStart("no-checkpoint", `cannot fetch its checkpoint: ${messageOf(error)}`);
  });
}

function persist(
  attempt: () => Promise<void>,
  isFinal: (error: unknown) => boolean,
  signal: AbortSignal,
): Promise<void> {
  const pauseAfter = (error: unknown, tries: number): number | undefined =>
    tries === MAX_TRIES || signal.aborted || isFinal(error)
      ? undefined
      : backOffMs(tries - 1, FIRST_PAUSE_MS, Infinity);
  return retry(attempt, pauseAfter, signal);
}

/**
 * How a checkpoint's name starts, which binds it to its user. A dump is restored as root, so nothing
 * else may pass for one.
 */
function kindOf({ framework, checkpoints, user }: ProcessSpec): string {
  return `${framework} ${checkpoints?.by} ${toToken(user)} `;
}
