import type { Address } from "../protocol/address.ts";
import type { Answer } from "../protocol/requests.ts";
import { StorageUnreadable } from "../protocol/stored-format.ts";
import type { Effect, Time } from "./actor.ts";
import type { LinkTiming } from "./settings.ts";

/** One step of an actor: its time, and the effects gathered so far. */
export interface Turn extends Time {
  readonly effects: Effect[];
  readonly timing: LinkTiming;
}

export function startTurn({ nowMs, wallMs }: Time, timing: LinkTiming): Turn {
  return { nowMs, wallMs, timing, effects: [] };
}

export function log(
  turn: Turn,
  level: "info" | "warn" | "error",
  message: string,
  fields: Readonly<Record<string, unknown>> = {},
): void {
  turn.effects.push({ type: "log", level, message, fields });
}

/** Who asked, and under which id. */
export interface Asker {
  readonly from: Address;
  readonly id: string;
}

/** `urgent` is for when the journal has no room, as the answer would otherwise wait for it. */
export function reply(turn: Turn, asker: Asker, answer: Answer<unknown>, urgent: boolean): void {
  const frame = { type: "reply", id: asker.id, answer } as const;
  // If the journal turns out to have no room, the asker will ask again, and hear that.
  turn.effects.push({
    type: "send",
    to: asker.from,
    frame,
    ...(urgent ? { urgent } : { revocable: true }),
  });
}

/** Runs `read` on what a journal held. If that is newer or damaged, ends the actor and says so. */
export function readJournal<Value>(turn: Turn, read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof StorageUnreadable)) throw error;
    turn.effects.push({ type: "close" }, { type: "exit", error: error.message });
    return undefined;
  }
}
