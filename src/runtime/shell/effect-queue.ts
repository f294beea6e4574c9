/** Past this, further sends are dropped, as the bus itself might drop them. */
const MAX_WAITING_EFFECTS = 1_000_000;

/**
 * Store before send: holds each effect until every write before it is durable. Writes are counted
 * from the last `clear`. There is no I/O here.
 */
export class EffectQueue<Effect extends { readonly type: string }> {
  readonly #perform: (effect: Effect) => void;
  /** Each run of effects, with the number of writes that must be durable before it. */
  #waiting: { readonly after: number; effects: Effect[] }[] = [];
  #size = 0;
  #written = 0;
  #durable = 0;

  constructor(perform: (effect: Effect) => void) {
    this.#perform = perform;
  }

  /** Effects pushed from now on wait for one more write. */
  wrote(): void {
    this.#written++;
  }

  push(effect: Effect): void {
    if (this.#durable === this.#written) {
      this.#perform(effect);
      return;
    }
    if (this.#size >= MAX_WAITING_EFFECTS && effect.type === "send") return;
    this.#size++;
    const last = this.#waiting.at(-1);
    if (last?.after === this.#written) last.effects.push(effect);
    else this.#waiting.push({ after: this.#written, effects: [effect] });
  }

  /** The oldest `writes` that were outstanding are now durable. */
  stored(writes: number): void {
    this.#durable += writes;
    const blocked = this.#waiting.findIndex(({ after }) => after > this.#durable);
    const ready = this.#waiting.splice(0, blocked === -1 ? this.#waiting.length : blocked);
    for (const { effects } of ready) {
      this.#size -= effects.length;
      for (const effect of effects) this.#perform(effect);
    }
  }

  /** Call it before a step that has the input `stalled`. */
  revoke(): void {
    for (const run of this.#waiting) {
      this.#size -= run.effects.length;
      run.effects = run.effects.filter((effect) => !("revocable" in effect));
      this.#size += run.effects.length;
    }
  }

  /** The outstanding writes will never be confirmed, so what waits for them must never happen. */
  clear(): void {
    this.#waiting = [];
    this.#size = this.#written = this.#durable = 0;
  }
}
