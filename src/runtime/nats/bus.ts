import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { headers, type Msg, type NatsConnection, type Subscription } from "@nats-io/transport-node";
import { senderOf, subjectFilter, subjectFor } from "../../protocol/address.ts";
import { type Logger, messageOf, silentLogger, throttledWarning } from "../log.ts";
import type { Bus } from "../ports.ts";

/** A larger payload is logged and dropped. */
export const MAX_PAYLOAD_BYTES = 64 << 20;
/** Of payloads in parts: those being sent by one bus, and those being put together for one subscriber. */
const MAX_BYTES_IN_PARTS = 2 * MAX_PAYLOAD_BYTES;
const MAX_UNFINISHED_PAYLOADS = 1024;
/** A server cuts off a reader that falls 64 MiB behind, so a sender pauses after this much. */
const BURST_BYTES = 4 << 20;
const CLOSE_TIMEOUT_MS = 1000;

/** Its value is "ID OFFSET TOTAL". */
const PART_HEADER = "Allot-Part";
const HEADER_ROOM_BYTES = 256;
const DEFAULT_MAX_PAYLOAD = 1 << 20;

export function maxMessageBytes(connection: NatsConnection): number {
  return (connection.info?.max_payload ?? DEFAULT_MAX_PAYLOAD) - HEADER_ROOM_BYTES;
}

/** Closing the bus sends what it still holds, and leaves the connection open. */
export function natsBus(connection: NatsConnection, log: Logger = silentLogger): Bus {
  const warn = throttledWarning(log, "dropped a bus message");
  const subscriptions = new Set<Subscription>();
  let sendingBytes = 0;
  let closed = false;

  async function publishInParts(subject: string, payload: Uint8Array): Promise<void> {
    const id = randomUUID();
    const partBytes = maxMessageBytes(connection);
    sendingBytes += payload.length;
    try {
      if (payload.length > MAX_PAYLOAD_BYTES) throw new Error(`over ${MAX_PAYLOAD_BYTES} bytes`);
      if (sendingBytes > MAX_BYTES_IN_PARTS) throw new Error("too many large messages at once");
      for (let offset = 0; offset < payload.length; offset += partBytes) {
        if (offset >= BURST_BYTES && offset % BURST_BYTES < partBytes) await connection.flush();
        const part = headers();
        part.set(PART_HEADER, `${id} ${offset} ${payload.length}`);
        const bytes = payload.subarray(offset, offset + partBytes);
        connection.publish(subject, bytes, { headers: part });
      }
    } catch (error) {
      warn({ subject, problem: messageOf(error) });
    } finally {
      sendingBytes -= payload.length;
    }
  }

  return {
    publish(to, from, payload) {
      if (closed || connection.isClosed() || connection.isDraining()) return;
      const subject = subjectFor(to, from);
      if (payload.length <= maxMessageBytes(connection)) connection.publish(subject, payload);
      else void publishInParts(subject, payload);
    },
    subscribe(to, receive) {
      if (closed || connection.isClosed()) return () => {};
      const assemble = assembler();
      const subscription = connection.subscribe(subjectFilter(to), {
        callback(error, message) {
          if (error) return warn({ to, problem: error.message });
          const from = senderOf(message.subject);
          if (!from) return warn({ subject: message.subject, problem: "unknown kind of sender" });
          try {
            const part = message.headers?.get(PART_HEADER);
            const payload = part ? assemble(message, part) : message.data;
            if (payload) receive(from, payload);
          } catch (problem) {
            // The client would end the subscription for good.
            warn({ from, problem: messageOf(problem) });
          }
        },
      });
      subscriptions.add(subscription);
      return () => {
        if (subscriptions.delete(subscription)) subscription.unsubscribe();
      };
    },
    flush: () => connection.flush().catch(() => {}),
    async close() {
      closed = true;
      for (const subscription of subscriptions) subscription.unsubscribe();
      subscriptions.clear();
      const timeout = sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false });
      await Promise.race([connection.flush().catch(() => {}), timeout]);
    },
  };
}

/** One sender's parts arrive in order, so a gap means that the payload is lost. */
function assembler(): (message: Msg, part: string) => Uint8Array | undefined {
  const unfinished = new Map<string, { readonly parts: Uint8Array[]; bytes: number }>();
  let heldBytes = 0;

  function forget(key: string): void {
    heldBytes -= unfinished.get(key)?.bytes ?? 0;
    unfinished.delete(key);
  }

  return ({ subject, data }, part) => {
    const [id, offset, totalText] = part.split(" ");
    const total = Number(totalText);
    const key = `${subject} ${id}`;
    const payload = unfinished.get(key) ?? { parts: [], bytes: 0 };
    forget(key);
    const fits = total <= MAX_PAYLOAD_BYTES && payload.bytes + data.length <= total;
    if (!fits || Number(offset) !== payload.bytes) throw new Error("a part is missing or invalid");
    payload.parts.push(data);
    payload.bytes += data.length;
    if (payload.bytes === total) return Buffer.concat(payload.parts);
    unfinished.set(key, payload);
    heldBytes += payload.bytes;
    for (const oldest of unfinished.keys()) {
      if (heldBytes <= MAX_BYTES_IN_PARTS && unfinished.size <= MAX_UNFINISHED_PAYLOADS) break;
      forget(oldest);
    }
    return undefined;
  };
}
