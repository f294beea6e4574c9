/** Each input follows from the seed and its number alone, so any process can make it again. */
import { Random } from "../../src/simulator/random.ts";

export interface Target {
  /** Valid inputs: text or bytes, or else values for `encode`. */
  readonly samples: readonly unknown[];
  encode?(value: never): string | Uint8Array;
  /** Pieces of its syntax, to insert and to generate from. */
  readonly words?: readonly (string | Uint8Array)[];
  /** Makes checksums right again, so that damage gets past them. */
  repair?(input: Buffer): Buffer;
  /** Matches inputs that are slow by their nature. Most of those give way to a generated one. */
  readonly costly?: RegExp;
  /** Returns if the input is accepted. It may also check what the parser made of it. */
  parse(input: Buffer): unknown;
  /** The parser's own way to say no. Whatever else is thrown is a crash. */
  readonly refusal: abstract new (
    ...args: never[]
  ) => Error;
}

/** For targets whose parser refuses by returning a reason. */
export class Refused extends Error {}

const MAX_INPUT_BYTES = 2 ** 18;
const MAX_VALUE_DEPTH = 4;
/** Few inputs are large, as they are slow. They are what shows quadratic time and deep recursion. */
const LARGE_CHANCE = 0.002;
const COSTLY_CHANCE = 0.02;

const NUMBERS = [0, 1, -1, 0.5, 255, 65_536, 2 ** 31, 2 ** 32, 2 ** 53, 1e308, 5e-324, Number.NaN];
const TEXTS = [
  ...["", " ", "\0", "\n", "\r\n", "\ufeff", "\ud800", "İ", "é", "😀", "٣", ".", "..", "/", "*"],
  ...["__proto__", "constructor", "toString", "null", "true", "-0", "1e999", "9".repeat(20)],
];
const BYTES = [0, 1, 0x7f, 0x80, 0xff];

export function bytesOf(target: Target, sample: unknown): Buffer {
  const isRaw = typeof sample === "string" || sample instanceof Uint8Array;
  return Buffer.from(isRaw ? sample : (target.encode ?? JSON.stringify)(sample as never));
}

export function inputsOf(target: Target, seed: number): (index: number) => Buffer {
  const samples = target.samples.map((sample) => bytesOf(target, sample));
  const values = target.samples.filter((it) => typeof it === "object" && !ArrayBuffer.isView(it));
  const parts = values.flatMap(partsOf);
  const keys = [...parts.filter(isMap).flatMap(Object.keys), "__proto__", "constructor", ""];
  const words = [...(target.words ?? []), ...TEXTS, ...NUMBERS.map(String)].map((word) =>
    Buffer.from(word),
  );
  return (index) => {
    // The samples come first, as they are.
    if (index < samples.length) return samples[index];
    const maker = new Maker(new Random(seed, index), { samples, words, parts, keys });
    const { random } = maker;
    let input: Buffer;
    if (random.chance(0.1)) input = maker.generate();
    else if (values.length === 0 || random.chance(0.3)) input = maker.damage(random.pick(samples));
    else {
      const value = random.chance(0.1) ? maker.value(0) : maker.vary(random.pick(values));
      input = encoded(target, value) ?? maker.generate();
    }
    if (target.costly?.test(input.toString()) && !random.chance(COSTLY_CHANCE)) {
      input = maker.generate();
    }
    input = input.subarray(0, MAX_INPUT_BYTES);
    return target.repair && random.chance(0.7) ? target.repair(Buffer.from(input)) : input;
  };
}

/** Not every value has a form in every format. */
function encoded(target: Target, value: unknown): Buffer | undefined {
  try {
    return bytesOf(target, value);
  } catch {
    return undefined;
  }
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && value.constructor === Object;
}

function partsOf(value: unknown): unknown[] {
  const inner = Array.isArray(value) || isMap(value) ? Object.values(value) : [];
  return [value, ...inner.flatMap(partsOf)];
}

interface Stock {
  readonly samples: Buffer[];
  readonly words: Buffer[];
  readonly parts: unknown[];
  readonly keys: string[];
}

class Maker {
  readonly random: Random;
  readonly #stock: Stock;

  constructor(random: Random, stock: Stock) {
    this.random = random;
    this.#stock = stock;
  }

  generate(): Buffer {
    const { random } = this;
    const piece = () => (random.chance(0.1) ? this.#noise() : random.pick(this.#stock.words));
    return Buffer.concat(Array.from({ length: random.int(0, 12) }, piece));
  }

  damage(sample: Buffer): Buffer {
    let input = sample;
    do input = this.#edit(input);
    while (this.random.chance(0.5) && input.length < MAX_INPUT_BYTES);
    return input;
  }

  /** A copy, with one change somewhere inside. */
  vary(value: unknown): unknown {
    const { random } = this;
    if (typeof value === "string" && random.chance(0.6)) {
      return this.damage(Buffer.from(value)).toString();
    }
    if (typeof value === "number" && random.chance(0.6)) return random.pick(NUMBERS);
    if (!(Array.isArray(value) || isMap(value)) || random.chance(0.05)) return this.value(1);
    const entries = Object.entries(value);
    const at = random.int(0, entries.length - 1);
    if (entries.length === 0 || random.chance(0.15)) entries.push(this.#entry(1));
    else if (random.chance(0.1)) entries.splice(at, 1);
    else entries[at] = [entries[at][0], this.vary(entries[at][1])];
    const varied = Array.isArray(value) ? entries.map(([, it]) => it) : Object.fromEntries(entries);
    return random.chance(0.15) ? this.vary(varied) : varied;
  }

  /** Made of the samples' keys and parts, in any arrangement. */
  value(depth: number): unknown {
    const { random } = this;
    const entries = () => Array.from({ length: random.int(0, 4) }, () => this.#entry(depth + 1));
    const makers = [
      () => this.#stock.parts[random.int(0, this.#stock.parts.length - 1)],
      () => random.pick(NUMBERS),
      () => random.pick(this.#stock.words).toString(),
      () => random.pick([null, true, false, [], {}]),
      () => Object.fromEntries(entries()),
      () => entries().map(([, it]) => it),
    ];
    return makers[random.int(0, depth < MAX_VALUE_DEPTH ? 5 : 3)]();
  }

  #entry(depth: number): [string, unknown] {
    return [this.random.pick(this.#stock.keys), this.value(depth)];
  }

  #edit(input: Buffer): Buffer {
    const { random } = this;
    const at = random.int(0, input.length);
    const length = random.int(1, random.chance(0.8) ? 4 : 64);
    const splice = (removed: number, added: Uint8Array) =>
      Buffer.concat([input.subarray(0, at), added, input.subarray(at + removed)]);
    const word = random.pick(this.#stock.words);
    const edits = [
      () => splice(1, Uint8Array.of((input[at] ?? 0) ^ (1 << random.int(0, 7)))),
      () => splice(length, Buffer.alloc(length, random.pick(BYTES))),
      () => splice(length, this.#noise()),
      () => splice(length, Buffer.alloc(0)),
      () => splice(0, word),
      () => splice(word.length, word),
      () => splice(0, this.#repeated(random.chance(0.5) ? word : input.subarray(at, at + length))),
      () => splice(input.length, this.#tailOf(random.pick(this.#stock.samples))),
      () => input.subarray(0, at),
    ];
    return random.pick(edits)();
  }

  #repeated(piece: Buffer): Buffer {
    const { random } = this;
    if (piece.length === 0) return piece;
    // Every order of magnitude is as likely as any other.
    const times = random.chance(LARGE_CHANCE)
      ? Math.floor((MAX_INPUT_BYTES / piece.length) ** random.next())
      : random.int(1, 8);
    return Buffer.alloc(piece.length * times, piece);
  }

  #tailOf(sample: Buffer): Buffer {
    return sample.subarray(this.random.int(0, sample.length));
  }

  #noise(): Buffer {
    const { random } = this;
    return Buffer.from(Array.from({ length: random.int(1, 4) }, () => random.int(0, 255)));
  }
}
