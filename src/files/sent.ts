import { InputError, quote } from "../job-file/errors.ts";
import { isDigest } from "../protocol/digest.ts";
import type { JobSpec } from "../protocol/job-spec.ts";
import type { Blobs } from "../runtime/ports.ts";
import { noteUse } from "./expiry.ts";
import { type Sent, sentName } from "./names.ts";

/** Whether the archive is stored. If so, it is kept as if it had just been sent. */
export async function renewSent(blobs: Blobs, sent: Sent): Promise<boolean> {
  for await (const _ of (await blobs.get(sentName(sent, "manifest"))) ?? []) {
    await noteUse(blobs, sentName(sent));
    return true;
  }
  return false;
}

/** Throws InputError unless the user has stored all that the job sends. */
export async function checkSent(blobs: Blobs, user: string, spec: JobSpec): Promise<void> {
  for (const digest of new Set(spec.components.flatMap(({ send }) => send ?? []))) {
    if (isDigest(digest) && (await renewSent(blobs, { user, digest }))) continue;
    const cure = "store a tar with PUT /v1/files/sha256:HEX, and name that digest";
    throw new InputError(`${user} has not stored ${quote(digest)}: ${cure}`, ["send"]);
  }
}
