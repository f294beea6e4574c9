import { Decoder, Encoder } from "@msgpack/msgpack";
import { checkMessage } from "./check.ts";
import { type Frame, frameSchema, PROTOCOL_VERSION } from "./frame.ts";
import { bounded } from "./msgpack-bounds.ts";

const decoder = new Decoder();

/** The shared encoder keeps its largest buffer, so a large value gets a fresh one next time. */
const MAX_KEPT_BYTES = 1 << 20;
let encoder = new Encoder({ ignoreUndefined: true });

export function pack(value: unknown): Uint8Array {
  const bytes = encoder.encode(value);
  if (bytes.length > MAX_KEPT_BYTES) encoder = new Encoder({ ignoreUndefined: true });
  return bytes;
}

/** Bytes within the result are views of `bytes`. */
export function unpack(bytes: Uint8Array): unknown {
  return decoder.decode(bounded(bytes));
}

export function encodeFrame(frame: Frame): Uint8Array {
  return pack([PROTOCOL_VERSION, frame]);
}

export function decodeFrame(bytes: Uint8Array): { frame: Frame } | { problem: string } {
  let value: unknown;
  try {
    value = unpack(bytes);
  } catch (error) {
    return { problem: `not msgpack: ${error instanceof Error ? error.message : error}` };
  }
  if (!Array.isArray(value) || typeof value[0] !== "number") return { problem: "not a frame" };
  if (value[0] !== PROTOCOL_VERSION) {
    return { problem: `protocol version ${value[0]}, but this is ${PROTOCOL_VERSION}` };
  }
  const parsed = checkMessage(frameSchema, value[1]);
  if (parsed.success) return { frame: parsed.data };
  const [issue] = parsed.error.issues;
  return { problem: `${issue?.path.join(".")}: ${issue?.message}` };
}
