import type { Input } from "../actors/actor.ts";
import type { Address } from "../protocol/address.ts";
import { decodeFrame, encodeFrame } from "../protocol/codec.ts";
import type { Frame } from "../protocol/frame.ts";
import type { Surroundings } from "./events.ts";
import type { Range } from "./random.ts";

interface Endpoint {
  readonly name: string;
  readonly address: Address;
  deliver(input: Input): void;
}

/** Stands for the shared journals and the lease in a partition, as they are reached by the bus. */
export const STORE = "(store)";

/** Frames do not pass from a name of `from` to a name of `to`. */
type Cut = (from: string, to: string) => boolean;

/** The bus. Its weather may be changed at any time. */
export class Network {
  latencyMs: Range;
  /** Chances, for each frame and receiver. */
  loss = 0;
  duplication = 0;
  delay = 0;
  /** What a delayed frame, or the second of a pair, takes on top. Others overtake it. */
  delayMs: Range = [1, 2000];

  readonly #world: Surroundings;
  readonly #encodes: boolean;
  readonly #listeners = new Map<Address, Set<Endpoint>>();
  readonly #cuts = new Set<Cut>();
  /** When the last frame to each receiver arrives: in fair weather, order is kept. */
  readonly #lastArrivalMs = new WeakMap<Endpoint, number>();

  constructor(world: Surroundings, latencyMs: Range, encodes: boolean) {
    this.#world = world;
    this.latencyMs = latencyMs;
    this.#encodes = encodes;
  }

  subscribe(endpoint: Endpoint, to: Address): void {
    this.#listeners.set(to, (this.#listeners.get(to) ?? new Set()).add(endpoint));
  }

  unsubscribe(endpoint: Endpoint, to: Address): void {
    const listeners = this.#listeners.get(to);
    listeners?.delete(endpoint);
    if (listeners?.size === 0) this.#listeners.delete(to);
  }

  /** Returns a function that mends it. */
  cut(cut: Cut): () => void {
    this.#cuts.add(cut);
    return () => this.#cuts.delete(cut);
  }

  reaches(from: string, to: string): boolean {
    if (this.#cuts.size === 0) return true;
    for (const cut of this.#cuts) if (cut(from, to)) return false;
    return true;
  }

  publish(sender: Endpoint, to: Address, sent: Frame, from = sender.address): void {
    const { agenda, random } = this.#world;
    this.#world.emit({ type: "sent", name: sender.name, to, frame: sent });
    const frame = this.#encodes ? overTheWire(sender, sent) : sent;
    const input: Input = { type: "frame", from, to, frame };
    for (const receiver of this.#listeners.get(to) ?? []) {
      if (!this.reaches(sender.name, receiver.name)) continue;
      const strikes = (kind: "loss" | "duplication" | "delay"): boolean => {
        if (!random.chance(this[kind])) return false;
        const detail = `${frame.type} from ${sender.name} to ${receiver.name}`;
        this.#world.emit({ type: "fault", kind, detail });
        return true;
      };
      if (strikes("loss")) continue;
      const arrive = (): void => receiver.deliver(input);
      const atMs = Math.max(
        agenda.nowMs + random.within(this.latencyMs),
        this.#lastArrivalMs.get(receiver) ?? 0,
      );
      this.#lastArrivalMs.set(receiver, atMs);
      agenda.at(atMs + (strikes("delay") ? random.within(this.delayMs) : 0), arrive);
      if (strikes("duplication")) agenda.at(atMs + random.within(this.delayMs), arrive);
    }
  }
}

function overTheWire(sender: Endpoint, frame: Frame): Frame {
  const decoded = decodeFrame(encodeFrame(frame));
  if ("frame" in decoded) return decoded.frame;
  throw new Error(`${sender.name} sent an unreadable ${frame.type} frame: ${decoded.problem}`);
}
