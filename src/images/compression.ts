import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline, Readable, type Transform } from "node:stream";
import { createGunzip, createGzip } from "node:zlib";
import { InputError } from "../job-file/errors.ts";
import type { Bytes } from "./tar.ts";

const BUFFER_BYTES = 256 * 1024;
/** Favours speed, as a user waits for it. */
const GZIP_LEVEL = 3;
const HEAD_BYTES = 10;

/** By their first bytes, in hexadecimal. Node 20 can decompress only gzip by itself. */
const FORMATS = {
  gzip: /^1f8b08/,
  zstd: /^28b52ffd/,
  xz: /^fd377a585a00/,
  bzip2: /^425a683.314159265359/,
};

function through(bytes: Bytes, transform: Transform): Bytes {
  // An error reaches the reader, as the pipeline destroys the transform with it.
  return pipeline(Readable.from(bytes, { objectMode: false }), transform, () => {});
}

export function gzip(bytes: Bytes): Bytes {
  return through(bytes, createGzip({ level: GZIP_LEVEL, chunkSize: BUFFER_BYTES }));
}

export function gunzip(bytes: Bytes): Bytes {
  return through(bytes, createGunzip({ chunkSize: BUFFER_BYTES }));
}

/** Passes on what is not compressed. */
export async function* decompress(bytes: Bytes): AsyncGenerator<Uint8Array> {
  const rest = bytes[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < HEAD_BYTES) {
    const next = await rest.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  const hex = head.toString("hex", 0, HEAD_BYTES);
  const format = Object.entries(FORMATS).find(([, magic]) => magic.test(hex))?.[0];
  if (format === undefined) yield* whole();
  else yield* format === "gzip" ? gunzip(whole()) : throughProgram(format, whole());
}

async function* throughProgram(program: string, bytes: Bytes): AsyncGenerator<Uint8Array> {
  const child = spawn(program, ["-dc"], { stdio: ["pipe", "pipe", "ignore"] });
  await once(child, "spawn").catch(() => {
    throw new InputError(
      `it is compressed with ${program}, which the master's machine lacks: install it, or use gzip`,
    );
  });
  const closed = once(child, "close");
  let failure: NodeJS.ErrnoException | null | undefined;
  pipeline(Readable.from(bytes, { objectMode: false }), child.stdin, (error) => {
    failure = error;
  });
  try {
    yield* child.stdout;
    const [exitCode] = await closed;
    if (exitCode === 0) return;
    const isProgramsFault = ["EPIPE", "ERR_STREAM_PREMATURE_CLOSE"].includes(failure?.code ?? "");
    throw failure && !isProgramsFault ? failure : new Error(`${program} cannot decompress it`);
  } finally {
    child.kill();
  }
}
