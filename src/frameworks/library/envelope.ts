/** A frame between a user's process and its relay: the other party's address, and the payload. */
import type { Address } from "../../protocol/address.ts";

/** Sealed. Relays close a connection that sends a larger one. */
export const MAX_FRAME_BYTES = 16 << 20;
/** Past this many unsent, frames are dropped as the bus might drop them, and links send them again. */
export const MAX_BUFFERED_BYTES = 16 << 20;

const ADDRESS = /^[a-z]+\.[\w-]+\.[\w-]+$/;
const NEWLINE = 10;
const MAX_ADDRESS_BYTES = 2048;

const decoder = new TextDecoder();
const encoder = new TextEncoder();

/** The address and a newline. The payload follows. */
export function headerOf(party: Address): Uint8Array {
  return encoder.encode(`${party}\n`);
}

/** Undefined unless the address is well formed, and so safe within a subject. */
export function unseal(bytes: Uint8Array): { party: Address; payload: Uint8Array } | undefined {
  const end = bytes.indexOf(NEWLINE);
  if (end < 0 || end > MAX_ADDRESS_BYTES) return undefined;
  const party = decoder.decode(bytes.subarray(0, end));
  return ADDRESS.test(party)
    ? { party: party as Address, payload: bytes.subarray(end + 1) }
    : undefined;
}
