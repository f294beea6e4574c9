/** The notifications that are yet to be delivered. */
import type * as z from "zod";
import type { NotifyEvent } from "../../../protocol/job-spec.ts";
import { type NotificationState, notificationChart } from "../../../statecharts/notification.ts";
import type { outboxSnapshot } from "../stored/outbox-format.ts";

const MIB = 2 ** 20;
/** The size of what waits. A small job's notification has about half a KiB. */
export const MAX_OUTBOX_BYTES = { inAll: 64 * MIB, perUser: 16 * MIB };

type StoredOutbox = z.infer<typeof outboxSnapshot>;
type Stored = StoredOutbox["pending"][number];

/** Its state and deadline are not stored, so a new scheduler hands it out at once. */
export interface Notification extends Stored {
  state: NotificationState;
  deadlineMs: number;
}

export interface Outbox {
  nextId: number;
  /** Oldest first. */
  readonly pending: Map<number, Notification>;
  bytes: number;
  readonly bytesByUser: Map<string, number>;
  /** For lack of room, since the scheduler last logged that. */
  dropped: number;
}

export function loadOutbox({ nextId, pending }: StoredOutbox = { nextId: 1, pending: [] }): Outbox {
  const outbox = { nextId, pending: new Map(), bytes: 0, bytesByUser: new Map(), dropped: 0 };
  // Copied, as they are views of a whole snapshot.
  for (const stored of pending) keep(outbox, { ...stored, view: new Uint8Array(stored.view) });
  return outbox;
}

export function storeOutbox({ nextId, pending }: Outbox): StoredOutbox {
  const stored = ({ state: _, deadlineMs: __, ...rest }: Notification): Stored => rest;
  return { nextId, pending: Array.from(pending.values(), stored) };
}

export function isOutboxFull({ bytes, bytesByUser }: Outbox, user: string): boolean {
  const { inAll, perUser } = MAX_OUTBOX_BYTES;
  return bytes >= inAll || (bytesByUser.get(user) ?? 0) >= perUser;
}

export function addNotification(
  outbox: Outbox,
  { id: job, user }: { readonly id: number; readonly user: string },
  event: NotifyEvent,
  view: Uint8Array,
): void {
  // A later release may find other sizes in a replay, and must still come to the same ids.
  const id = outbox.nextId++;
  if (isOutboxFull(outbox, user)) outbox.dropped += 1;
  else keep(outbox, { id, job, user, event, view, failures: 0 });
}

export function removeNotification(outbox: Outbox, one: Notification): void {
  count(outbox, one, -1);
  outbox.pending.delete(one.id);
}

function keep(outbox: Outbox, stored: Stored): void {
  outbox.pending.set(stored.id, { ...stored, state: notificationChart.initial, deadlineMs: 0 });
  count(outbox, stored, 1);
}

function count(outbox: Outbox, { user, view }: Stored, sign: 1 | -1): void {
  const own = (outbox.bytesByUser.get(user) ?? 0) + sign * view.length;
  outbox.bytes += sign * view.length;
  if (own === 0) outbox.bytesByUser.delete(user);
  else outbox.bytesByUser.set(user, own);
}
