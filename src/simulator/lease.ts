import type { Effect, Input, LeaseState } from "../actors/actor.ts";
import type { Surroundings } from "./events.ts";
import type { Range } from "./random.ts";

/** How long a caller waits for a store that does not answer. */
const TIMEOUT_MS = 1000;

type LeaseEffect = Extract<Effect, { type: "readLease" | "claimLease" }>;

/** The one value that masters compete for. */
export class SimulatedLease {
  state: LeaseState = { revision: 0, holder: null };
  latencyMs: Range;
  /** The chance that a call goes unanswered, whether or not it took effect. */
  silence = 0;
  readonly #world: Surroundings;

  constructor(world: Surroundings, latencyMs: Range) {
    this.#world = world;
    this.latencyMs = latencyMs;
  }

  call(effect: LeaseEffect, isReachable: boolean, answer: (input: Input) => void): void {
    const { agenda, random } = this.#world;
    const isSilent = !isReachable || random.chance(this.silence);
    if (isSilent) agenda.after(TIMEOUT_MS, () => answer({ type: "leaseUnknown" }));
    if (!isReachable || (isSilent && random.chance(0.5))) return;
    agenda.after(random.within(this.latencyMs), () => {
      const won = effect.type === "claimLease" && effect.revision === this.state.revision;
      if (won) this.state = { revision: effect.revision + 1, holder: effect.holder };
      const input: Input = { type: "lease", lease: this.state, won };
      if (!isSilent) agenda.after(random.within(this.latencyMs), () => answer(input));
    });
  }
}
