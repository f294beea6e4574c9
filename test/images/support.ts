import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { withImages } from "../../src/host/images/images.ts";
import { bytesOf, storeImage } from "../../src/images/store.ts";
import { writeTar } from "../../src/images/tar.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { storeOver } from "../support/store.ts";
import { tempDir, until } from "../support/wait.ts";

/** Each entry is `[name, content]`, or `[name, fields]`. A name that ends in a slash is a folder. */
export function tarOf(...entries): Promise<Buffer> {
  const full = entries.map(([name, given = {}]) => {
    const { body, ...fields } = given.length === undefined ? given : { body: given };
    const bytes = Buffer.from(body ?? "");
    const type = fields.type ?? (name.endsWith("/") ? "directory" : "file");
    const content = type === "file" ? bytesOf(bytes) : undefined;
    const usual = { mode: 0o755, uid: 0, gid: 0, mtime: 1000, target: "" };
    return { name, type, size: bytes.length, content, ...usual, ...fields };
  });
  return buffer(writeTar(full));
}

export const symlink = (target) => ({ type: "symlink", target });
export const hardLink = (target) => ({ type: "link", target });

export function site() {
  const dir = tempDir();
  const blobs = fileBlobs(join(dir, "blobs"));
  const bus = memoryBus();
  const add = async (bytes, options?) => (await storeImage(blobs, bytesOf(bytes), options)).digest;
  const agent = (agentId = "a", options = {}) =>
    imageHost({ dir: join(dir, agentId), agentId, bus, store: storeOver(blobs), ...options });
  return { dir, blobs, bus, add, agent };
}

/** The layer, over a host that only notes what it is asked to start. */
function imageHost(options) {
  mkdirSync(options.dir, { recursive: true });
  const spawned = new Map();
  const exits = new Map();
  const lines: Record<string, unknown>[] = [];
  const note = (fields, message) => lines.push({ ...fields, message });
  const log = { ...silentLogger, info: note, warn: note };
  let deliver = (_input) => {};
  const inner = {
    attach: (to) => (deliver = to),
    perform: (effect) =>
      effect.type === "spawn" && spawned.set(effect.process.task, effect.process),
    close: async () => {},
  };
  const host = withImages(inner, { log, ...options });
  host.attach((input) => input.type === "exited" && exits.set(input.task, input.exit));
  let isClosed = false;
  const close = () => {
    isClosed = true;
    return host.close();
  };
  onTestFinished(close);
  let count = 0;
  return {
    close,
    lines,
    spawned,
    dir: options.dir,
    sources: () => lines.filter((it) => it.message === "fetching an image").map((it) => it.from),
    /** Resolves when the task has started with `image`, or has ended with `exit`. */
    async run(digest, task = `t${count++}`) {
      host.perform({ type: "spawn", process: { framework: "f", task, image: digest } as never });
      await until(
        () => isClosed || spawned.has(task) || exits.has(task),
        "the task to start or end",
      );
      const end = () => deliver({ type: "gone", framework: "f", task });
      return { image: spawned.get(task)?.prepared?.image, exit: exits.get(task), end };
    },
  };
}
