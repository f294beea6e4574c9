/** The layers for images. All the rest is loaded only on an agent that meets one. */
import { type FSWatcher, watch } from "node:fs";
import { messageOf } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { withLayer } from "../layers/layer.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import type { Origin } from "./fetch.ts";
import { digestsIn, makeImagesFolder, namesIn } from "./folder.ts";
import type { ImageOptions } from "./options.ts";
import type { ImageProvider } from "./provider.ts";

/** Only where the system has no watch to spare. */
const POLL_MS = 1000;

/** The cache and the tree of images, lent for other archives. */
export interface Archives {
  /** The archive stays in the cache until `work` has settled. */
  use(digest: string, origin: Origin, work: (path: string) => Promise<void>): Promise<void>;
}

/**
 * For an executor: holds a task back until its image is there. The cache is the executor's, as that
 * outlives its agent, and no task outlives it.
 */
export function withImages(inner: Host, options: ImageOptions): Host & Archives {
  const folder = makeImagesFolder(options.dir);
  /** How many tasks use or await each image. */
  const uses = new Map<string, number>();
  let loading: Promise<ImageProvider> | undefined;
  const provider = (): Promise<ImageProvider> => {
    loading ??= import("./provider.ts")
      .then(({ ImageProvider }) => new ImageProvider(folder, options, (digest) => uses.has(digest)))
      .catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
    return loading;
  };
  // What an earlier executor left is served to other agents, or cleared away.
  if (namesIn(folder).length > 0) {
    provider().catch((err: unknown) =>
      options.log.warn({ err }, "cannot open the cache of images"),
    );
  }
  const count = (digest: string, change: number): void => {
    const users = (uses.get(digest) ?? 0) + change;
    if (users > 0) uses.set(digest, users);
    else uses.delete(digest);
  };
  const host = withLayer(inner, {
    concerns: (process) => process.image !== undefined,
    async prepare(process) {
      const { image: digest = "" } = process;
      count(digest, 1);
      try {
        const image = await (await provider()).obtain(digest);
        return { ...process, prepared: { ...process.prepared, image } };
      } catch (error) {
        throw new CannotStart("no-image", `the agent cannot get its image: ${messageOf(error)}`);
      }
    },
    release: ({ image: digest = "" }) => count(digest, -1),
    close: async () => (await loading?.catch(() => undefined))?.close(),
  });
  return {
    ...host,
    async use(digest, origin, work) {
      count(digest, 1);
      try {
        const images = await provider();
        await images.obtain(digest, origin);
        await work(images.archiveOf(digest));
      } finally {
        count(digest, -1);
      }
    },
  };
}

/** For an agent: tells it which images its executor's cache holds. */
export function withHeldImages(inner: Host, { dir }: Pick<ImageOptions, "dir">): Host {
  const folder = makeImagesFolder(dir);
  let watcher: FSWatcher | undefined;
  let timer: NodeJS.Timeout | undefined;
  return {
    attach(deliver) {
      inner.attach(deliver);
      let told = "";
      const look = (): void => {
        const digests = digestsIn(folder);
        if (digests.join() === told) return;
        told = digests.join();
        deliver({ type: "images", digests });
      };
      const poll = (): void => {
        timer ??= setInterval(look, POLL_MS).unref();
      };
      watcher = orUndefined(() => watch(folder, { persistent: false }, look).on("error", poll));
      if (watcher === undefined) poll();
      // Not before the agent's own first input.
      queueMicrotask(look);
    },
    perform: (effect) => inner.perform(effect),
    close() {
      watcher?.close();
      clearInterval(timer);
      return inner.close();
    },
  };
}
