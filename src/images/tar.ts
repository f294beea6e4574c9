/** Reading and writing tar, as plain iterables. */
import { once } from "node:events";
import { constants } from "node:fs";
import { extract, type Header, pack } from "tar-stream";

export type Bytes = AsyncIterable<Uint8Array>;

export interface Attributes {
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  /** Whole seconds since 1970. */
  readonly mtime: number;
}

export interface TarEntry extends Attributes {
  readonly name: string;
  /** `special`: a device or a named pipe. `unknown`: a sparse file, or some other extension. */
  readonly type: "file" | "directory" | "symlink" | "link" | "special" | "unknown";
  readonly size: number;
  readonly target: string;
  /** Of a file. It must be read to its end before the next entry is. */
  readonly content?: Bytes | undefined;
}

/** tar-stream writes any larger id as this one, unless it is in a pax header. */
const MAX_PLAIN_ID = 0o777777;

const BATCH_BYTES = 256 * 1024;

const TYPES: Record<Header["type"], TarEntry["type"]> = {
  file: "file",
  "contiguous-file": "file",
  directory: "directory",
  symlink: "symlink",
  link: "link",
  fifo: "special",
  "block-device": "special",
  "character-device": "special",
};

/** tar-stream reads some damaged sizes as null, and would then wait for ever. */
export function sizeOf({ size }: Header): number {
  if (Number.isSafeInteger(size)) return size;
  throw new Error("an entry has no valid size");
}

export async function* readTar(bytes: Bytes): AsyncGenerator<TarEntry> {
  const tar = extract();
  const closed = new AbortController();
  tar.once("close", () => closed.abort());
  const feed = async (): Promise<void> => {
    for await (const chunk of bytes) {
      if (!tar.write(chunk)) await once(tar as never, "drain", { signal: closed.signal });
    }
    tar.end(null);
  };
  feed().catch((error: Error) => tar.destroy(error));
  for await (const stream of tar) {
    const { header } = stream;
    const size = sizeOf(header);
    const pax = (header.pax ?? {}) as Record<string, string>;
    const isSparse = Object.keys(pax).some((key) => key.startsWith("GNU.sparse."));
    const type = isSparse ? "unknown" : (TYPES[header.type] ?? "unknown");
    if (type !== "file") stream.resume();
    yield {
      name: header.name,
      type,
      size: type === "file" ? size : 0,
      target: header.linkname ?? "",
      mode: header.mode & 0o7777,
      uid: Number(pax.uid ?? header.uid),
      gid: Number(pax.gid ?? header.gid),
      mtime: Math.max(0, Math.floor(header.mtime.getTime() / 1000) || 0),
      content: type === "file" ? (stream as Bytes) : undefined,
    };
  }
}

export async function* writeTar(
  entries: AsyncIterable<TarEntry> | Iterable<TarEntry>,
): AsyncGenerator<Uint8Array> {
  const tar = pack();
  // tar-stream holds back the contents of files for a slow reader, but not headers.
  let readerIsBack = Promise.resolve();
  const feed = async (): Promise<void> => {
    for await (const entry of entries) {
      await readerIsBack;
      await new Promise<void>((resolve, reject) => {
        const sink = tar.entry(headerOf(entry), (error) => (error ? reject(error) : resolve()));
        sink.on("error", reject);
        const copy = async (): Promise<void> => {
          for await (const chunk of entry.content ?? []) {
            if (sink.destroying) return;
            if (!sink.write(chunk)) await once(sink as never, "drain");
          }
          sink.end(null);
        };
        copy().catch(reject);
      });
    }
    tar.finalize();
  };
  feed().catch((error: Error) => tar.destroy(error));
  for await (const chunk of batched(tar as Bytes)) {
    let back = (): void => {};
    readerIsBack = new Promise((resolve) => {
      back = resolve;
    });
    try {
      yield chunk;
    } finally {
      back();
    }
  }
}

/** Each piece costs its reader a system call or a trip to the thread pool, however small it is. */
async function* batched(bytes: Bytes): AsyncGenerator<Uint8Array> {
  let pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of bytes) {
    pieces.push(piece);
    size += piece.length;
    if (size < BATCH_BYTES) continue;
    yield Buffer.concat(pieces);
    pieces = [];
    size = 0;
  }
  yield Buffer.concat(pieces);
}

function headerOf({ name, type, size, target, mode, uid, gid, mtime }: TarEntry) {
  if (type === "special" || type === "unknown") throw new Error(`cannot write ${name} to a tar`);
  return {
    name,
    type,
    size,
    linkname: target,
    // tar-stream takes a mode of 0 for none, and masks these bits off again.
    mode: mode | constants.S_IFREG,
    uid,
    gid,
    mtime: new Date(mtime * 1000),
    pax: Math.max(uid, gid) > MAX_PLAIN_ID ? { uid, gid } : null,
  };
}
