/** The layer that gives a task the files that were sent with its job. */
import { createReadStream, mkdirSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { partName, type Sent, sentName } from "../../files/names.ts";
import { decodeManifest, digestOf } from "../../images/manifest.ts";
import { keepNewest } from "../../protocol/collections.ts";
import type { ProcessSpec } from "../../protocol/process.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { PRIVATE_FOLDER } from "../folder/layout.ts";
import type { Origin } from "../images/fetch.ts";
import type { Archives } from "../images/images.ts";
import { createUserFinder, type User } from "../launch/users.ts";
import { runTar } from "../layers/checkpoint-tar.ts";
import { withLayer } from "../layers/layer.ts";
import { giveTo, TaskFolders } from "../layers/task-folders.ts";
import { CannotStart } from "../system/errors.ts";
import { persist, type StoreClient } from "./store-client.ts";

const MAX_REMEMBERED = 1000;

interface SendingOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly store: StoreClient;
  readonly archives: Archives;
  readonly anyUser?: boolean | undefined;
}

/** An archive as agents know it among themselves: by its manifest's digest, which tells nothing. */
interface Known {
  readonly digest: string;
  readonly origin: Origin;
}

export function withSentFiles(
  inner: Host,
  { dir, store, archives, anyUser }: SendingOptions,
): Host {
  const folders = new TaskFolders(dir, "sent");
  const findUser = createUserFinder(anyUser ?? false);
  const known = new Map<string, Known>();

  async function unpack(sent: Sent, folder: string, user: User, signal: AbortSignal) {
    const key = sentName(sent);
    const archive = known.get(key) ?? (await lookUp(store, sent, signal));
    keepNewest(known.set(key, archive), MAX_REMEMBERED);
    try {
      await archives.use(archive.digest, archive.origin, async (path) => {
        const flags = ["-x", "-p", "--no-same-owner", "--ignore-zeros", "--warning=no-timestamp"];
        const tar = runTar(flags, folder, user, signal);
        // If tar fails, its own words say more than the broken pipe.
        await pipeline(createReadStream(path), tar.child.stdin).finally(() => tar.done);
      });
    } catch (error) {
      // It may have expired and been sent again, with another manifest.
      known.delete(key);
      throw error;
    }
  }

  async function prepare(process: ProcessSpec, signal: AbortSignal): Promise<string[]> {
    const user = findUser(process.user);
    const staging = folders.make(process);
    folders.open(process);
    const sent: string[] = [];
    // Each has a folder of its own, so that no link in one leads another's files elsewhere.
    for (const [at, digest] of (process.send ?? []).entries()) {
      const folder = `${staging}/${at}`;
      mkdirSync(folder, PRIVATE_FOLDER);
      giveTo(user, folder, PRIVATE_FOLDER);
      await unpack({ user: process.user, digest }, folder, user, signal);
      sent.push(folder);
    }
    return sent;
  }

  return withLayer(inner, {
    concerns: (process) => process.send !== undefined,
    async prepare(process, { signal }) {
      try {
        return {
          ...process,
          prepared: { ...process.prepared, sent: await prepare(process, signal) },
        };
      } catch (error) {
        if (error instanceof CannotStart) throw error;
        throw new CannotStart("no-files", `cannot get the files of --send: ${messageOf(error)}`);
      }
    },
    release: (process) => folders.remove(process),
  });
}

async function lookUp(store: StoreClient, sent: Sent, signal: AbortSignal): Promise<Known> {
  const manifest = await persist(
    () => buffer(store.read(sentName(sent, "manifest"), signal)),
    signal,
  );
  const digest = digestOf(manifest);
  const { upload = "" } = decodeManifest(digest, manifest).sent ?? {};
  async function* origin(part: "manifest" | number): AsyncGenerator<Uint8Array> {
    if (part === "manifest") yield manifest;
    else yield* store.read(partName(sent, upload, part));
  }
  return { digest, origin };
}
