/** Both ends included. */
export type Range = readonly [least: number, most: number];

/** Seeded chance: a counter passed through the finaliser of MurmurHash3. */
export class Random {
  #counter: number;

  /** Streams of one seed are independent, so drawing more from one leaves the others alone. */
  constructor(seed: number, stream = 0) {
    this.#counter = mix(mix(seed) + Math.imul(stream, 0x632be5ab));
  }

  /** From 0, and below 1. */
  next(): number {
    this.#counter = (this.#counter + 0x9e3779b9) | 0;
    return (mix(this.#counter) >>> 0) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return probability > 0 && this.next() < probability;
  }

  /** A whole number, with both ends included. */
  int(least: number, most: number): number {
    return least === most ? least : least + Math.floor(this.next() * (most - least + 1));
  }

  within([least, most]: Range): number {
    return this.int(least, most);
  }

  pick<Item>(items: readonly Item[]): Item {
    const item = items[this.int(0, items.length - 1)];
    if (item === undefined) throw new Error("there is nothing to pick from");
    return item;
  }
}

function mix(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}
