/** The layers for images. All the rest is loaded only on an agent that meets one. */
import { type FSWatcher, mkdirSync, readdirSync, watch } from "node:fs";
import { join, resolve } from "node:path";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Blobs, Bus, Host } from "../../runtime/ports.ts";
import { PRIVATE_FOLDER } from "../folder/layout.ts";
import { withLayer } from "../layers/layer.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import type { Keeper } from "./keeper.ts";
import type { AgentTls } from "./transfer.ts";

/** Only where the system has no watch to spare. */
const POLL_MS = 1000;

export interface ImageOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly agentId: string;
  readonly bus: Bus;
  readonly blobs: Blobs;
  readonly log: Logger;
  /**
   * A host, with or without a port. Other agents are served on the address by which this machine
   * reaches it. By default, on loopback.
   */
  readonly towards?: string | undefined;
  /** By default, a quarter of the file system. */
  readonly cacheBytes?: number | undefined;
  /** Without it, other agents are served beyond loopback only if plaintext is allowed. */
  readonly tls?: AgentTls | undefined;
  readonly allowPlaintext?: boolean | undefined;
}

/** Private, as an image may hold set-user-id programs that no task should run outside it. */
function makeImagesFolder(dir: string): string {
  const folder = join(resolve(dir), "images");
  orUndefined(() => mkdirSync(folder, { mode: PRIVATE_FOLDER }));
  return folder;
}

function namesIn(folder: string): string[] {
  return orUndefined(() => readdirSync(folder)) ?? [];
}

/** An image's folder takes its name once it is whole. */
export function digestsIn(folder: string): string[] {
  const whole = namesIn(folder).filter((name) => /^[0-9a-f]{64}$/.test(name));
  return whole.map((name) => `sha256:${name}`).sort();
}

/**
 * For an executor: holds a task back until its image is there. The cache is the executor's, as that
 * outlives its agent, and no task outlives it.
 */
export function withImages(inner: Host, options: ImageOptions): Host {
  const folder = makeImagesFolder(options.dir);
  /** How many tasks use or await each image. */
  const uses = new Map<string, number>();
  let loading: Promise<Keeper> | undefined;
  const keeper = (): Promise<Keeper> => {
    loading ??= import("./keeper.ts")
      .then(({ Keeper }) => new Keeper(folder, options, (digest) => uses.has(digest)))
      .catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
    return loading;
  };
  // What an earlier executor left is served to other agents, or cleared away.
  if (namesIn(folder).length > 0) {
    keeper().catch((err: unknown) => options.log.warn({ err }, "cannot open the cache of images"));
  }
  return withLayer(inner, {
    concerns: (process) => process.image !== undefined,
    async prepare(process) {
      const { image: digest = "" } = process;
      uses.set(digest, (uses.get(digest) ?? 0) + 1);
      try {
        const image = await (await keeper()).obtain(digest);
        return { ...process, prepared: { ...process.prepared, image } };
      } catch (error) {
        throw new CannotStart("no-image", `the agent cannot get its image: ${messageOf(error)}`);
      }
    },
    release({ image: digest = "" }) {
      const left = (uses.get(digest) ?? 1) - 1;
      if (left > 0) uses.set(digest, left);
      else uses.delete(digest);
    },
    close: async () => (await loading?.catch(() => undefined))?.close(),
  });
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
