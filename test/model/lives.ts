/** Steps the real actors. Each state is kept once, and each step from it is taken once. */

import { Deserializer, Serializer } from "node:v8";
import type { Actor, Effect, Input } from "../../src/actors/actor.ts";
import { MAX_BACKOFF } from "../../src/actors/link/channel.ts";
import { createCounters } from "../../src/actors/master/counters.ts";
import type { Lead } from "../../src/actors/master/lead.ts";
import { pack, unpack } from "../../src/protocol/codec.ts";
import { ensure, keepNewest } from "../../src/protocol/collections.ts";
import { type Facts, factsOf } from "./facts.ts";
import { fingerprint, type Part, type Pool, walk } from "./graph.ts";
import { FAR_MS, Violation } from "./scenario.ts";

/** Past this many steps with no input and no time passing, an actor is stopping time. */
const MAX_IDLE_STEPS = 20;
const MAX_SPARES = 1000;

/** One state of one process. Its clock stands still but when a timer rings. */
export interface Life extends Facts {
  readonly id: number;
  readonly actor: Actor<unknown>;
  readonly nowMs: number;
  /** Infinity if only resends are due. */
  readonly wakeAtMs: number;
  readonly state: Buffer;
  readonly steps: Map<number | string, Step>;
}

export interface Step {
  readonly next: Life;
  readonly effects: readonly Part<Effect>[];
}

export class Lives {
  readonly #pool: Pool;
  readonly #known = new Map<string, Life>();
  /** Live objects that a step has left behind. The next step from that state need not thaw one. */
  readonly #spares = new Map<Life, unknown>();
  readonly #snapshots = new Map<Life, Part<unknown>>();

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  get size(): number {
    return this.#known.size;
  }

  begin(actor: Actor<unknown>): Life {
    return this.#keep(actor, actor.state, 0);
  }

  take(life: Life, inputs: Part<readonly Input[]>): Step {
    return (
      life.steps.get(inputs.id) ??
      this.#step(life, inputs.id, this.#copyOf(life), structuredClone(inputs.value), life.nowMs)
    );
  }

  snapshot(life: Life): Part<unknown> {
    return ensure(this.#snapshots, life, () =>
      this.#pool.of(unpack(pack(life.actor.snapshot(this.#copyOf(life))))),
    );
  }

  pass(life: Life, ms: number): Step {
    const key = `${ms} ms`;
    return life.steps.get(key) ?? this.#step(life, key, this.#copyOf(life), [], life.nowMs + ms);
  }

  timeOut(life: Life): Step {
    return (
      life.steps.get("timeout") ??
      this.#step(life, "timeout", this.#copyOf(life), [], life.wakeAtMs)
    );
  }

  /**
   * Makes every deadline that was set from FAR_MS fall due, with no time passing. So a resend does
   * not ring the timers that a scenario studies, and sending in vain leads back to the same state.
   */
  resend(life: Life): Step {
    const known = life.steps.get("resend");
    if (known !== undefined) return known;
    const state = this.#copyOf(life);
    walk(state, (node) => {
      for (const [key, value] of Object.entries(node)) {
        const isFar = value >= FAR_MS && value < (MAX_BACKOFF + 1) * FAR_MS;
        if (!isFar || !/(At|at|deadline)Ms$/.test(key)) continue;
        node[key] = life.nowMs;
        if ("resends" in node) node.resends = 0;
      }
    });
    return this.#step(life, "resend", state, [], life.nowMs);
  }

  #step(life: Life, key, state: unknown, inputs: readonly Input[], nowMs: number): Step {
    const { actor } = life;
    const effects: Part<Effect>[] = [];
    for (let steps = 0; steps === 0 || actor.wakeAtMs(state) <= nowMs; steps++) {
      if (steps > MAX_IDLE_STEPS)
        throw new Violation("no actor fails", `${actor.address} keeps waking itself`);
      for (const effect of stepActor(actor, state, steps === 0 ? inputs : [], nowMs)) {
        // Through the codec, as on the bus and the disk.
        if (effect.type !== "log") effects.push(this.#pool.of(unpack(pack(effect)) as Effect));
      }
    }
    const step = { next: this.#keep(actor, state, nowMs), effects };
    life.steps.set(key, step);
    return step;
  }

  #keep(actor: Actor<unknown>, state: unknown, nowMs: number): Life {
    // No decision reads them, and they would make every history a state of its own.
    const { lead } = state as { lead?: Lead | null };
    if (lead) lead.counters = createCounters();
    // The wall clock stands still here, which an executor would take for its being set back.
    if ("clockOffsetMs" in (state as object)) Object.assign(state, { clockOffsetMs: null });
    const key = fingerprint([actor.address, nowMs, state]);
    let life = this.#known.get(key);
    if (life === undefined) {
      const wakeAtMs = actor.wakeAtMs(state);
      life = {
        ...factsOf(actor.address, state),
        id: this.#known.size,
        actor,
        nowMs,
        wakeAtMs: wakeAtMs < FAR_MS ? wakeAtMs : Infinity,
        state: freeze(state),
        steps: new Map(),
      };
      this.#known.set(key, life);
    }
    this.#spares.set(life, state);
    keepNewest(this.#spares, MAX_SPARES);
    return life;
  }

  #copyOf(life: Life): unknown {
    const spare = this.#spares.get(life);
    return this.#spares.delete(life) ? spare : thaw(life.state);
  }
}

function stepActor(actor: Actor<unknown>, state: unknown, inputs: readonly Input[], nowMs: number) {
  try {
    return actor.step(state, inputs, { nowMs, wallMs: 0 });
  } catch (error) {
    if (error instanceof Violation) throw error;
    throw new Violation("no actor fails", `${actor.address} threw ${(error as Error).stack}`);
  }
}

/** Not `v8.serialize`, whose bytes would come back as views of the buffer that is kept. */
function freeze(state: unknown): Buffer {
  const serializer = new Serializer();
  serializer.writeHeader();
  serializer.writeValue(state);
  return serializer.releaseBuffer();
}

function thaw(bytes: Buffer): unknown {
  const deserializer = new Deserializer(bytes);
  deserializer.readHeader();
  return deserializer.readValue();
}
