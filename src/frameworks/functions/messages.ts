/** What a pool and its workers say. Each value is packed by itself, so a bad one fails one call. */

/** Of one call's arguments, and of its result. */
export const MAX_CALL_BYTES = 64 << 20;
/** A batch ends with the call that takes it past this. */
export const MAX_BATCH_BYTES = 1 << 20;

export const RETURNED = 0;
export const THREW = 1;
export const UNSTARTED = 2;

export type Order = readonly [id: number, name: string, args: Uint8Array];

export type Answer = readonly [
  id: number,
  kind: typeof RETURNED | typeof THREW | typeof UNSTARTED,
  value: Uint8Array,
  tookMs: number,
];

export interface RemoteFailure {
  readonly name: string;
  readonly message: string;
  readonly stack?: string | undefined;
  readonly code?: string | number | undefined;
}

export type ToFunctions =
  readonly [type: "calls", calls: readonly Order[]] | readonly [type: "abort", id: number];

export type FromFunctions =
  | readonly [type: "ready"]
  | readonly [type: "answers", answers: readonly Answer[]]
  /** It is stopping, and has started none of the calls that it has not answered. */
  | readonly [type: "left"];
