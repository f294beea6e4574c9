/** What instrumented code calls, as `globalThis.switches`. At most one mutant is switched on. */
export class Switches {
  /** The mutants that would have done otherwise than the real code. */
  readonly reached = new Set<number>();
  readonly #mutant: number | null;
  /** The stores that are under way. One may call another. */
  readonly #storing: number[] = [];

  constructor(mutant: number | null) {
    this.#mutant = mutant;
  }

  /** Taken out, a check finds any two values equal. */
  check(id: number, ifEqual: boolean, real: boolean): boolean {
    if (real !== ifEqual) this.reached.add(id);
    return id === this.#mutant ? ifEqual : real;
  }

  /** Taken out, a store still changes the actor's state, but its writes do not happen. */
  store<Result>(id: number, call: () => Result): Result {
    this.#storing.push(id);
    try {
      return call();
    } finally {
      this.#storing.pop();
    }
  }

  write(call: () => unknown): unknown {
    for (const id of this.#storing) this.reached.add(id);
    return this.#storing.includes(this.#mutant) ? { type: "log" } : call();
  }
}
