import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { join } from "node:path";
import { StorageFull } from "../runtime/ports.ts";
import type { Bytes } from "./tar.ts";

const READ_BYTES = 256 * 1024;

export interface Extent {
  readonly offset: number;
  readonly size: number;
}

export async function readExactly(file: FileHandle, { offset, size }: Extent): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(size), 0, size, offset);
  if (bytesRead < size) throw new Error("a file is shorter than it was");
  return buffer;
}

async function* readExtent(
  file: FileHandle,
  { offset, size }: Extent,
  stepBytes = READ_BYTES,
): AsyncGenerator<Buffer> {
  for (let at = 0; at < size; at += stepBytes) {
    yield await readExactly(file, { offset: offset + at, size: Math.min(stepBytes, size - at) });
  }
}

/** Scratch space that only grows. It has no name, so that even a crash leaves nothing behind. */
export class Spool {
  readonly #file: FileHandle;
  readonly #dir: string;
  #size = 0;

  private constructor(file: FileHandle, dir: string) {
    this.#file = file;
    this.#dir = dir;
  }

  static async open(dir: string): Promise<Spool> {
    const path = join(dir, `allot-image-${randomUUID()}`);
    const file = await open(path, "ax+", 0o600);
    await unlink(path);
    return new Spool(file, dir);
  }

  /** One call at a time. */
  async append(bytes: Bytes): Promise<Extent> {
    const offset = this.#size;
    for await (const chunk of bytes) {
      await this.#file.appendFile(chunk).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== "ENOSPC" && error.code !== "EDQUOT") throw error;
        throw new StorageFull(`there is no room in ${this.#dir} to unpack the image`);
      });
      this.#size += chunk.length;
    }
    return { offset, size: this.#size - offset };
  }

  read(extent: Extent, stepBytes?: number): AsyncGenerator<Buffer> {
    return readExtent(this.#file, extent, stepBytes);
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}
