/**
 * Lets a crowd of callers in as fast as they are served. Were all welcomed at once, their
 * registrations would wait so long that each was sent again, and again.
 */
import type { Address } from "../../protocol/address.ts";
import type { Turn } from "../turn.ts";
import { type Hello, type Listener, welcome } from "./listener.ts";

/** Further callers are not noted. They call again. */
const MAX_WAITING = 200_000;
/** One that does not answer its welcome gives up its place after this long. */
const PATIENCE_MS = 1000;

export interface Admission {
  /** So many may be welcomed and not yet heard before any waits, and as many of those that waited. */
  readonly places: number;
  /** Their latest hellos, longest waiting first. */
  readonly waiting: Map<Address, Hello>;
  /** Until when each keeps its place, earliest first. */
  readonly admitted: Map<Address, number>;
}

export function createAdmission(places: number): Admission {
  return { places, waiting: new Map(), admitted: new Map() };
}

/** Answers a hello now, or leaves it for `admit`. */
export function takeHello(
  turn: Turn,
  admission: Admission,
  listener: Listener,
  from: Address,
  hello: Hello,
): void {
  const { waiting } = admission;
  const hasRoom = waiting.size === 0 && listener.welcomed.size < admission.places;
  if (hasRoom || listener.welcomed.has(from)) welcome(turn, listener, from, hello);
  else if (waiting.size < MAX_WAITING || waiting.has(from)) waiting.set(from, hello);
}

/** Once a step, after its inputs. */
export function admit(
  turn: Turn,
  { places, waiting, admitted }: Admission,
  listener: Listener,
): void {
  for (const [from, untilMs] of admitted) {
    if (turn.nowMs >= untilMs || !listener.welcomed.has(from)) admitted.delete(from);
  }
  if (admitted.size === places) return;
  for (const [from, hello] of waiting) {
    waiting.delete(from);
    welcome(turn, listener, from, hello);
    if (admitted.set(from, turn.nowMs + PATIENCE_MS).size === places) return;
  }
}

export function admissionWakeAtMs({ waiting, admitted }: Admission): number {
  return waiting.size === 0 ? Infinity : (admitted.values().next().value ?? Infinity);
}
