/** A body that is too large to hold, on its way to the store. */
import type { IncomingMessage } from "node:http";
import { StorageFull } from "../../runtime/ports.ts";
import { HttpError } from "./errors.ts";
import type { Services } from "./route.ts";

/** Each holds a list of its files in memory. */
export const MAX_UPLOADS = 4;
const RETRY_SECONDS = 5;
const UPLOAD_SILENCE_MS = 60_000;

/** `what` completes "there is no room for". */
export async function takeUpload<Result>(
  { uploads }: Services,
  request: IncomingMessage,
  what: string,
  store: (bytes: AsyncIterable<Uint8Array>) => Promise<Result>,
): Promise<Result> {
  if (uploads.size >= MAX_UPLOADS) {
    const problem = `this gateway is taking its limit of ${MAX_UPLOADS} uploads at once`;
    throw new HttpError("full", problem, RETRY_SECONDS);
  }
  uploads.add(request);
  try {
    return await store(chunksOf(request));
  } catch (error) {
    if (!(error instanceof StorageFull)) throw error;
    throw new HttpError("full", `there is no room for ${what}: ${error.message}`);
  } finally {
    uploads.delete(request);
    // The rest of a refused body is dropped, or its sender might never see the answer.
    request.resume();
  }
}

/** Silence counts only while bytes are wanted, as storing them may take minutes. */
async function* chunksOf(request: IncomingMessage): AsyncGenerator<Uint8Array> {
  const watch = () => setTimeout(() => request.destroy(), UPLOAD_SILENCE_MS);
  let timer = watch();
  try {
    for await (const chunk of request.iterator({ destroyOnReturn: false })) {
      clearTimeout(timer);
      yield chunk;
      timer = watch();
    }
  } finally {
    clearTimeout(timer);
  }
}
