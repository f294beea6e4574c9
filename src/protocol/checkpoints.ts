/** A checkpoint's name, which binds it to its user and to the attempt that saved it. */
import { toToken } from "./address.ts";

/** In the store of blobs. The number is the format's. */
export const CHECKPOINT_PREFIX = "checkpoints/1/";

/** A dump is restored as root, so nothing else may pass for one. */
export function checkpointPrefix(framework: string, by: string | undefined, user: string): string {
  return `${framework} ${by} ${toToken(user)} `;
}

export function attemptOfCheckpoint(name: string): string {
  return name.slice(name.lastIndexOf(" ") + 1);
}
