/** What journals, blobs and the lease share of JetStream. */
import { JetStreamApiError } from "@nats-io/jetstream";
import { TimeoutError } from "@nats-io/transport-node";
import type { ServerFiles } from "./server-files.ts";

export interface StoreOptions {
  readonly replicas: number;
  /** Given where the one server is the cluster's own, and on this machine. */
  readonly files?: ServerFiles | undefined;
}

/** Short, as every call is safe to repeat and an election swallows those in flight. */
export const JETSTREAM_OPTIONS = { timeout: 1000, checkAPI: false } as const;

const STREAM_NOT_FOUND = 10059;
const WRONG_LAST_SEQUENCE = [10071, 10164];
/** The account's limit, the server's, and the server's when a stream is made. */
const OUT_OF_RESOURCES = [10002, 10023, 10047];
const STORE_FAILED = 10077;
const NO_LEADER = 10008;

export function isConflict(error: unknown): boolean {
  return error instanceof JetStreamApiError && WRONG_LAST_SEQUENCE.includes(error.code);
}

export function isMissingStream(error: unknown): boolean {
  return error instanceof JetStreamApiError && error.code === STREAM_NOT_FOUND;
}

/** While a stream elects its leader, a request is refused, finds no listener, or gets no answer. */
export function mayBeElection(error: unknown): boolean {
  if (error instanceof JetStreamApiError) return error.code === NO_LEADER;
  // The library does not export this class.
  return error instanceof TimeoutError || (error as Error).name === "JetStreamNotEnabled";
}

export function isFull(error: unknown): boolean {
  if (!(error instanceof JetStreamApiError)) return false;
  if (error.code === STORE_FAILED) return /maximum|no space|quota/.test(error.message);
  return OUT_OF_RESOURCES.includes(error.code);
}
