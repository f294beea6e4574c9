/** Both ends of a task's Unix socket: sealed frames, each after its length as four bytes. */
import { closeSync, openSync } from "node:fs";
import type { Socket } from "node:net";
import { basename, dirname } from "node:path";
import {
  headerOf,
  MAX_BUFFERED_BYTES,
  MAX_FRAME_BYTES,
  unseal,
} from "../../frameworks/library/envelope.ts";
import type { Address } from "../../protocol/address.ts";

const O_PATH = 0o10000000;
const LENGTH_BYTES = 4;

/** The kernel takes socket paths of at most 107 bytes. This one is short, until it is closed. */
export function shortPathTo(path: string): { path: string; close(): void } {
  const folder = openSync(dirname(path), O_PATH);
  return { path: `/proc/self/fd/${folder}/${basename(path)}`, close: () => closeSync(folder) };
}

export function sendFrame(socket: Socket, party: Address, payload: Uint8Array): void {
  if (!socket.writable || socket.writableLength > MAX_BUFFERED_BYTES) return;
  const bytes = Buffer.concat([Buffer.allocUnsafe(LENGTH_BYTES), headerOf(party), payload]);
  bytes.writeUInt32BE(bytes.length - LENGTH_BYTES);
  socket.write(bytes);
}

/** Anything but frames destroys the socket, with an error. */
export function onFrames(
  socket: Socket,
  receive: (party: Address, payload: Uint8Array) => void,
): void {
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = LENGTH_BYTES;
  socket.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    if (held < needed) return;
    let rest = chunks.length === 1 ? chunk : Buffer.concat(chunks);
    while (!socket.destroyed) {
      needed = LENGTH_BYTES + (rest.length < LENGTH_BYTES ? 0 : rest.readUInt32BE());
      if (needed > LENGTH_BYTES + MAX_FRAME_BYTES)
        socket.destroy(new Error("a frame is too large"));
      if (rest.length < needed) break;
      const frame = unseal(rest.subarray(LENGTH_BYTES, needed));
      rest = rest.subarray(needed);
      if (frame) receive(frame.party, frame.payload);
      else socket.destroy(new Error("a frame has no address"));
    }
    chunks = rest.length === 0 ? [] : [rest];
    held = rest.length;
  });
}
