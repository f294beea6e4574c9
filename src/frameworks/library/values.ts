/** Users' values as msgpack, with extensions for what it would otherwise change in silence. */
import { Decoder, Encoder, ExtensionCodec } from "@msgpack/msgpack";
import { bounded } from "../../protocol/msgpack-bounds.ts";

const MAX_VALUE_BYTES = 128 << 20;
/** An encoder keeps its largest buffer, so a large value gets a fresh one next time. */
const MAX_KEPT_BYTES = 1 << 20;

const ARRAYS = [
  Int8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
] as const;

const extensionCodec = new ExtensionCodec();
extensionCodec.register({
  type: 0,
  encode(value) {
    if (typeof value === "bigint") return encoder.encode(["bigint", `${value}`]);
    if (typeof value !== "object" || value === null || Array.isArray(value)) return null;
    if (value instanceof Map) return encoder.encode(["map", [...value]]);
    if (value instanceof Set) return encoder.encode(["set", [...value]]);
    if (value instanceof ArrayBuffer) return encoder.encode(["buffer", new Uint8Array(value)]);
    if (!ArrayBuffer.isView(value)) return null;
    const kind = ARRAYS.findIndex((type) => value instanceof type);
    if (kind < 0) return null;
    return encoder.encode([kind, new Uint8Array(value.buffer, value.byteOffset, value.byteLength)]);
  },
  decode(bytes) {
    const [kind, content] = decoder.decode(bounded(bytes)) as [string | number, never];
    if (kind === "bigint") return BigInt(content);
    if (kind === "map") return new Map(content);
    if (kind === "set") return new Set(content);
    const { buffer } = new Uint8Array(content as Uint8Array);
    const type = ARRAYS[kind as number] as (new (buffer: ArrayBuffer) => unknown) | undefined;
    return type ? new type(buffer) : buffer;
  },
});

const newEncoder = (): Encoder => new Encoder({ extensionCodec, ignoreUndefined: true });
let encoder = newEncoder();
const decoder: Decoder = new Decoder({ extensionCodec });

const NO_BYTES = new Uint8Array(0);

/** For what is made of values that were checked already. */
export function packUnchecked(value: unknown): Uint8Array {
  const bytes = encoder.encode(value);
  if (bytes.length > MAX_KEPT_BYTES) encoder = newEncoder();
  return bytes;
}

/** Throws for a value that is too large, or that msgpack has no form for. */
export function packValue(value: unknown, maxBytes = MAX_VALUE_BYTES): Uint8Array {
  if (value === undefined) return NO_BYTES;
  const bytes = packUnchecked(value);
  if (bytes.length <= maxBytes) return bytes;
  throw new RangeError(`${bytes.length} bytes are over the limit of ${maxBytes >> 20} MiB`);
}

export function unpackValue(bytes: Uint8Array): unknown {
  return bytes.length === 0 ? undefined : decoder.decode(bounded(bytes));
}
