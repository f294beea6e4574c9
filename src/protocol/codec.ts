import { Decoder, Encoder } from "@msgpack/msgpack";
import { isCapability } from "./capabilities.ts";
import { checkMessage, describeIssue, findUnknownField, typeOf } from "./check.ts";
import { type Frame, frameSchema, PROTOCOL_VERSION } from "./frame.ts";
import { bounded } from "./msgpack-bounds.ts";
import { refusal } from "./requests.ts";

const decoder = new Decoder();

/** The shared encoder keeps its largest buffer, so a large value gets a fresh one next time. */
const MAX_KEPT_BYTES = 1 << 20;
let encoder = new Encoder({ ignoreUndefined: true });

export function pack(value: unknown): Uint8Array {
  return copyOf(encoder.encodeSharedRef(value));
}

function copyOf(encoded: Uint8Array): Uint8Array {
  if (encoded.length > MAX_KEPT_BYTES) encoder = new Encoder({ ignoreUndefined: true });
  return encoded.slice();
}

/** Bytes within the result are views of `bytes`. */
export function unpack(bytes: Uint8Array): unknown {
  return decoder.decode(bounded(bytes));
}

/** Small frames share buffers, as a buffer of its own would cost more than encoding one. */
const SHARED_BYTES = 8192;
let shared = new Uint8Array(0);
let sharedUsed = 0;

/** The result may be a view of a larger buffer. */
export function encodeFrame(frame: Frame): Uint8Array {
  const bytes = encoder.encodeSharedRef([PROTOCOL_VERSION, frame]);
  if (bytes.length > SHARED_BYTES / 4) return copyOf(bytes);
  if (sharedUsed + bytes.length > shared.length) {
    shared = new Uint8Array(SHARED_BYTES);
    sharedUsed = 0;
  }
  shared.set(bytes, sharedUsed);
  sharedUsed += bytes.length;
  return shared.subarray(sharedUsed - bytes.length, sharedUsed);
}

export interface Unreadable {
  readonly problem: string;
  /** Of a request: the refusal to send back. */
  readonly reply?: Uint8Array;
  /** Of a reply: the id of the request that it answers. */
  readonly answers?: string;
}

export function decodeFrame(bytes: Uint8Array): { frame: Frame } | Unreadable {
  let value: unknown;
  try {
    value = unpack(bytes);
  } catch (error) {
    return { problem: `not msgpack: ${error instanceof Error ? error.message : error}` };
  }
  if (!Array.isArray(value) || typeof value[0] !== "number") return { problem: "not a frame" };
  const [version, sent] = value;
  if (version !== PROTOCOL_VERSION) {
    return unreadable(sent, `protocol version ${version}, but this is ${PROTOCOL_VERSION}`);
  }
  const { data: frame, error } = checkMessage(frameSchema, sent);
  if (error) return unreadable(sent, describeIssue(error));
  if (frame.type !== "request") return { frame };
  if (frame.newer?.needs.every(isCapability)) {
    // Its sender vouches that whatever else is unknown here can be done without.
    const newer = { type: "request", ...frame.newer };
    const { data, error } = checkMessage(frameSchema, newer);
    return error ? unreadable(newer, describeIssue(error)) : { frame: data };
  }
  const unknown = findUnknownField(sent, frame);
  return unknown === undefined ? { frame } : unreadable(sent, unknown);
}

function unreadable(frame: unknown, problem: string): Unreadable {
  const { type, id, request } = (frame ?? {}) as Record<string, unknown>;
  if (typeof id !== "string") return { problem };
  if (type === "reply") return { problem, answers: id };
  const answer = refusal("invalid", `the service cannot read "${typeOf(request)}": ${problem}`);
  return { problem, reply: encodeFrame({ type: "reply", id, answer }) };
}
