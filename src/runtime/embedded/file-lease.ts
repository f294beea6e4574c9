import { mkdir, readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { LeaseState } from "../../actors/actor.ts";
import { codeOf } from "../../protocol/errors.ts";
import { replaceFile } from "../files.ts";
import { decodeLease, encodeLease, NO_LEASE } from "../lease-format.ts";
import type { Lease } from "../ports.ts";

/** Claims take turns, which makes reading and replacing one step. */
let lastClaim: Promise<unknown> = Promise.resolve();

/** For an embedded cluster: it keeps epochs rising across restarts, and decides within one process. */
export function fileLease(file: string): Lease {
  const path = resolve(file);

  async function read(): Promise<LeaseState> {
    try {
      return decodeLease(await readFile(path, "utf8"), path);
    } catch (error) {
      if (codeOf(error) === "ENOENT") return NO_LEASE;
      throw error;
    }
  }

  async function claim(revision: number, holder: string): Promise<number | null> {
    if ((await read()).revision !== revision) return null;
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await replaceFile(path, encodeLease(revision + 1, holder));

    return revision + 1;
  }

  return {
    read,
    claim(revision, holder) {
      const result = lastClaim.then(() => claim(revision, holder));
      lastClaim = result.catch(() => {});
      return result;
    },
  };
}
