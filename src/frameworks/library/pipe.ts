/**
 * Messages of any size between a scheduler and its executor. A link counts messages and resends all
 * that are unacknowledged, so this cuts large ones up and bounds the bytes that the link holds.
 */
import type { Channel } from "../../actors/link/channel.ts";
import type { LinkTiming } from "../../actors/settings.ts";
import { packUnchecked, unpackValue } from "./values.ts";

/**
 * No beats: an executor may compute for minutes without a word, and its agent tells of its death.
 * So a session lasts for its scheduler's whole term.
 */
export const WORKER_LINK: LinkTiming = { heartbeatMs: Infinity, ackDelayMs: 5, resendMs: 500 };

const PART_BYTES = 256 << 10;
const WINDOW_BYTES = 2 << 20;
const WINDOW_PARTS = 1024;
export const MAX_QUEUED_BYTES = 512 << 20;
/** What a queued message costs besides its bytes. */
const OVERHEAD_BYTES = 128;

export type ToWorker =
  | readonly [type: "launch", task: string, data: Uint8Array]
  /** The task is over, in whatever way. */
  | readonly [type: "forget", task: string]
  | readonly [type: "message", value: Uint8Array];

export type FromWorker =
  /** The first of each session. */
  | readonly [type: "hello", agent: string, tasks: string[]]
  | readonly [
      type: "status",
      task: string,
      state: "running" | "succeeded" | "failed",
      message: string | null,
      data: Uint8Array,
    ]
  | readonly [type: "message", value: Uint8Array]
  /** Why it is about to exit. */
  | readonly [type: "failed", message: string];

export interface Pipe {
  queue: Uint8Array[];
  /** How far the link has been given the queue. */
  head: number;
  offset: number;
  queuedBytes: number;
  /** Of the message that is coming in. */
  parts: Uint8Array[];
}

export function createPipe(): Pipe {
  return { queue: [], head: 0, offset: 0, queuedBytes: 0, parts: [] };
}

export function isFull(pipe: Pipe): boolean {
  return pipe.queuedBytes >= MAX_QUEUED_BYTES;
}

export function write(pipe: Pipe, message: ToWorker | FromWorker): void {
  const bytes = packUnchecked(message);
  pipe.queue.push(bytes);
  pipe.queuedBytes += bytes.length + OVERHEAD_BYTES;
}

/** For a new session, which begins with `first`. What the last one had been given is lost. */
export function restart(pipe: Pipe, first: FromWorker): void {
  const waiting = pipe.queue.slice(pipe.head);
  Object.assign(pipe, { queue: [], head: 0, offset: 0, parts: [] });
  write(pipe, first);
  pipe.queue = pipe.queue.concat(waiting);
}

/** On the link, a part is bytes; one that is not its message's last is wrapped in an array. */
export function feed(pipe: Pipe, { outbox }: Channel): void {
  if (pipe.head === pipe.queue.length) return;
  let held = 0;
  for (const part of outbox) held += Array.isArray(part) ? PART_BYTES : (part as Uint8Array).length;
  while (held < WINDOW_BYTES && outbox.length < WINDOW_PARTS) {
    const message = pipe.queue[pipe.head];
    if (message === undefined) break;
    const part = message.subarray(pipe.offset, pipe.offset + PART_BYTES);
    held += part.length;
    pipe.offset += part.length;
    if (pipe.offset < message.length) {
      outbox.push([part]);
      continue;
    }
    outbox.push(part);
    pipe.queuedBytes -= message.length + OVERHEAD_BYTES;
    pipe.head += 1;
    pipe.offset = 0;
  }
  if (2 * pipe.head < pipe.queue.length) return;
  pipe.queue = pipe.queue.slice(pipe.head);
  pipe.head = 0;
}

/** The message that this part completes, if it does. Throws on anything but a part. */
export function read(pipe: Pipe, part: unknown): unknown {
  const bytes: unknown = Array.isArray(part) ? part[0] : part;
  if (!(bytes instanceof Uint8Array) || pipe.parts.length * PART_BYTES > MAX_QUEUED_BYTES) {
    throw new Error("not a part of a message");
  }
  if (bytes === part && pipe.parts.length === 0) return unpackValue(bytes);
  pipe.parts.push(bytes);
  if (bytes !== part) return undefined;
  const whole = new Uint8Array(pipe.parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const each of pipe.parts.splice(0)) {
    whole.set(each, at);
    at += each.length;
  }
  return unpackValue(whole);
}
