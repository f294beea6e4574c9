/** Stores the files that a job sends. Each is read once for its digest, and again only if it is new. */
import { createHash } from "node:crypto";
import { basename, resolve } from "node:path";
import { MAX_ARCHIVE_BYTES } from "../files/names.ts";
import { packPath } from "../files/pack.ts";
import { describeBytes } from "../images/limits.ts";
import { InputError } from "../job-file/errors.ts";
import { codeOf } from "../protocol/errors.ts";
import { AllotError } from "./errors.ts";
import { counted, type OnTransfer } from "./transfers.ts";
import type { Transport } from "./transport.ts";

/** The gateway stores the last part after the last byte. */
const STORE_WAIT_MS = 120_000;

/** Returns the digest by which a job names it. */
export async function sendPath(transport: Transport, typed: string, tell?: OnTransfer) {
  const source = resolve(typed);
  const name = basename(source);
  try {
    const packed = await packPath(source);
    if (packed.bytes > MAX_ARCHIVE_BYTES) {
      throw new InputError(`it is over the limit of ${describeBytes(MAX_ARCHIVE_BYTES)}`);
    }
    const hash = createHash("sha256");
    let bytes = 0;
    for await (const chunk of packed.tar()) {
      hash.update(chunk);
      bytes += chunk.length;
      tell?.({ label: `reading ${name}`, doneBytes: bytes, totalBytes: packed.bytes });
    }
    const digest = `sha256:${hash.digest("hex")}`;
    const path = `/v1/files/${digest}`;
    if (await isStored(transport, path)) return digest;
    const upload = () =>
      counted(packed.tar(), (doneBytes) =>
        tell?.({ label: `sending ${name}`, doneBytes, totalBytes: bytes }),
      );
    await transport.json({ method: "PUT", path, query: { bytes }, upload, waitMs: STORE_WAIT_MS });
    return digest;
  } catch (error) {
    throw explain(typed, error);
  } finally {
    tell?.(undefined);
  }
}

async function isStored(transport: Transport, path: string): Promise<boolean> {
  try {
    await transport.json({ method: "GET", path });
    return true;
  } catch (error) {
    if (error instanceof AllotError && error.code === "not-found") return false;
    throw error;
  }
}

function explain(typed: string, error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  const { path, syscall } = error as NodeJS.ErrnoException;
  const words = { ENOENT: "no such file or folder", EACCES: "permission denied" };
  const where = path === undefined || path === resolve(typed) ? "" : `${path}: `;
  const plain = words[codeOf(error) as keyof typeof words];
  const problem = plain ? where + plain : error.message;
  if (error instanceof AllotError)
    return new AllotError(error.code, `cannot send ${typed}: ${problem}`);
  const isUsers = error instanceof InputError || syscall !== undefined;
  return isUsers ? new AllotError("invalid", `cannot send ${typed}: ${problem}`) : error;
}
