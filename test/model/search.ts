/** Breadth first, so the first failing trace that it finds is a shortest one. */
import { type Action, act, faults, freeActions, waits } from "./actions.ts";
import { findUnfinished, holdings, workLeft } from "./invariants.ts";
import { Model } from "./model.ts";
import { type Bounds, type Invariant, type Scenario, Violation } from "./scenario.ts";
import { setUp } from "./set-up.ts";
import { describeTrace } from "./trace.ts";
import { keyOfWorld, type World } from "./world.ts";

const MAX_STATES = 8_000_000;

export interface Result {
  /** `unfinished`: there are more states than the limit. */
  readonly verdict: "holds" | "violated" | "unfinished";
  readonly states: number;
  readonly transitions: number;
  readonly actorStates: number;
  readonly depth: number;
  readonly sights: readonly string[];
  readonly violation?: { readonly invariant: Invariant; readonly report: string };
}

export function explore(scenario: Scenario, bounds: Bounds, maxStates = MAX_STATES): Result {
  return new Search(new Model(scenario), bounds).run(maxStates);
}

/** States are numbered as they are found. Only those of the next level are kept whole. */
class Search {
  readonly #model: Model;
  readonly #first: World;
  readonly #numbers = new Map<string, number>();
  /** By state: how it was first reached. */
  readonly #parents: number[] = [-1];
  readonly #actions: (Action | null)[] = [null];
  /** The moves that are no fault, and the states in which all is done and quiet. */
  readonly #sources: number[] = [];
  readonly #targets: number[] = [];
  readonly #goals: number[] = [];
  #next: World[] = [];
  #transitions = 0;
  #depth = 0;
  #trying: Action | null = null;

  constructor(model: Model, bounds: Bounds) {
    this.#model = model;
    this.#first = setUp(model, bounds);
    this.#numbers.set(keyOfWorld(this.#first), 0);
  }

  run(maxStates: number): Result {
    let state = 0;
    try {
      for (let level = [this.#first]; level.length > 0; level = this.#next, this.#depth++) {
        this.#next = [];
        for (const world of level) {
          if (this.#numbers.size > maxStates) return this.#result("unfinished");
          this.#expand(world, state);
          state++;
        }
      }
      state = this.#findDoomed();
      if (state < 0) return this.#result("holds");
      throw new Violation("all work can finish", "from here, no path without faults finishes");
    } catch (error) {
      if (!(error instanceof Violation)) throw error;
      const path = this.#trying ? [this.#trying] : [];
      for (; state > 0; state = this.#parents[state]) path.unshift(this.#actions[state]);
      const { invariant } = error;
      const report = describeTrace(this.#model, this.#first, path, error);
      return { ...this.#result("violated"), violation: { invariant, report } };
    }
  }

  #expand(world: World, state: number): void {
    const model = this.#model;
    if (!this.#follow(world, state, freeActions(model, world))) {
      const broken = findUnfinished(model, world);
      if (broken === undefined) this.#goals.push(state);
      else if (!this.#follow(world, state, waits(world))) {
        const left = [...workLeft(model, world), ...holdings(model, world)];
        throw new Violation(broken, `nothing more happens, but ${left.join("; ")}`);
      }
    }
    this.#follow(world, state, faults(model, world));
  }

  /** Whether any of the actions leads elsewhere. */
  #follow(world: World, state: number, actions: readonly Action[]): boolean {
    let hasMoved = false;
    for (const action of actions) {
      this.#trying = action;
      const next = act(this.#model, world, action);
      this.#trying = null;
      const key = keyOfWorld(next);
      let number = this.#numbers.get(key);
      if (number === state) continue;
      if (number === undefined) {
        number = this.#numbers.size;
        this.#numbers.set(key, number);
        this.#parents.push(state);
        this.#actions.push(action);
        this.#next.push(next);
      }
      hasMoved = true;
      this.#transitions++;
      if (action.fault !== undefined) continue;
      this.#sources.push(state);
      this.#targets.push(number);
    }
    return hasMoved;
  }

  /** The first state from which no goal can be reached, or -1. It searches back from the goals. */
  #findDoomed(): number {
    const latestInto = new Int32Array(this.#numbers.size).fill(-1);
    const earlier = new Int32Array(this.#targets.length);
    for (const [move, target] of this.#targets.entries()) {
      earlier[move] = latestInto[target];
      latestInto[target] = move;
    }
    const canFinish = new Uint8Array(this.#numbers.size);
    const queue = [...this.#goals];
    for (const goal of queue) canFinish[goal] = 1;
    for (const state of queue) {
      for (let move = latestInto[state]; move >= 0; move = earlier[move]) {
        const source = this.#sources[move];
        if (canFinish[source] === 0) queue.push(source);
        canFinish[source] = 1;
      }
    }
    return canFinish.indexOf(0);
  }

  #result(verdict: Result["verdict"]): Result {
    return {
      verdict,
      states: this.#numbers.size,
      transitions: this.#transitions,
      actorStates: this.#model.lives.size,
      depth: this.#depth,
      sights: [...this.#model.sights].sort(),
    };
  }
}
