/** A list of system calls for a new process to make, in memory that it and the executor both see. */
import type { Libc, Mapping } from "../system/libc.ts";
import type { CallName, Machine } from "./machine.ts";

/** The loop uses none, and the C library's `clone` a few words. */
const STACK_BYTES = 256;
const POINTER_BYTES = 8;
/** The words of a `struct call`. */
const [NUMBER, ARGS, TOLERATED, RESULT, CALL_WORDS] = [0, 1, 5, 6, 7];
const CALL_BYTES = CALL_WORDS * POINTER_BYTES;
/** No errno is this large. */
const NOT_MADE = -4096;

/** Enough for nearly every task. Only pages that are written cost memory. */
const USUAL_BYTES = 64 * 1024;
const MAX_IDLE = 64;

const idle: CallList[] = [];

/** Upper bounds of what a list will hold. */
export interface Room {
  readonly calls: number;
  readonly pointers: number;
  readonly bytes: number;
}

/** The stack comes first, then the calls, then what they point to. */
export class CallList {
  readonly #machine: Machine;
  readonly #mapping: Mapping;
  readonly #bytes: Buffer;
  /** Each word is two of these, the low half first. */
  readonly #halves: Int32Array;
  #calls = 0;
  #maxCalls = 0;
  #used = 0;

  static take(libc: Libc, machine: Machine, { calls, pointers, bytes }: Room): CallList {
    const dataAt = STACK_BYTES + calls * CALL_BYTES;
    const size = dataAt + pointers * POINTER_BYTES + bytes;
    const list =
      (size <= USUAL_BYTES ? idle.pop() : undefined) ??
      new CallList(machine, libc.mapShared(Math.max(size, USUAL_BYTES)));
    list.#calls = 0;
    list.#maxCalls = calls;
    list.#used = dataAt;
    return list;
  }

  private constructor(machine: Machine, mapping: Mapping) {
    this.#machine = machine;
    this.#mapping = mapping;
    this.#bytes = Buffer.from(mapping.memory);
    this.#halves = new Int32Array(mapping.memory, 0, mapping.memory.byteLength >> 2);
  }

  /** Of the first call, and so also of the top of the stack. */
  get address(): number {
    return this.#mapping.address + STACK_BYTES;
  }

  /** Returns the call's position. If it fails, no later one is made. */
  call(name: CallName, first = 0, second = 0, third = 0, fourth = 0): number {
    if (this.#calls === this.#maxCalls) throw new Error("the list has no room for a call");
    const at = wordOf(this.#calls);
    this.#setWord(at + NUMBER, this.#machine.calls[name]);
    this.#setWord(at + ARGS, first);
    this.#setWord(at + ARGS + 1, second);
    this.#setWord(at + ARGS + 2, third);
    this.#setWord(at + ARGS + 3, fourth);
    this.#setWord(at + TOLERATED, 0);
    this.#setWord(at + RESULT, NOT_MADE);
    return this.#calls++;
  }

  /** Lets the list go on after the call fails in this way. */
  tolerate(call: number, errno: number): void {
    this.#setWord(wordOf(call) + TOLERATED, -errno);
  }

  /** Each of these three returns the address of what it stores. */
  text(text: string): number {
    const at = this.#allocate(Buffer.byteLength(text) + 1);
    this.#bytes[at + this.#bytes.write(text, at)] = 0;
    return this.#mapping.address + at;
  }

  /** Ends them with a null pointer. */
  pointers(addresses: readonly number[]): number {
    const at = this.#allocate((addresses.length + 1) * POINTER_BYTES, POINTER_BYTES);
    let word = at / POINTER_BYTES;
    for (const address of addresses) this.#setWord(word++, address);
    this.#setWord(word, 0);
    return this.#mapping.address + at;
  }

  integers(values: readonly number[]): number {
    const at = this.#allocate(values.length * 4, POINTER_BYTES);
    this.#halves.set(values, at / 4);
    return this.#mapping.address + at;
  }

  /** Of a call that was made and failed, even if that was tolerated. */
  errnoOf(call: number): number | undefined {
    const result = this.#low(call, RESULT);
    return result < 0 && result !== NOT_MADE ? -result : undefined;
  }

  isMade(call: number): boolean {
    return this.#low(call, RESULT) !== NOT_MADE;
  }

  /** The call at which the process gave up, if it has. */
  failedCall(): number | undefined {
    for (let call = 0; call < this.#calls && this.isMade(call); call++) {
      const result = this.#low(call, RESULT);
      if (result < 0 && result !== this.#low(call, TOLERATED)) return call;
    }
    return undefined;
  }

  /** Only once no process can be reading it. */
  release(): void {
    if (this.#bytes.length === USUAL_BYTES && idle.length < MAX_IDLE) idle.push(this);
    else this.#mapping.unmap();
  }

  #allocate(bytes: number, alignment = 1): number {
    const at = Math.ceil(this.#used / alignment) * alignment;
    this.#used = at + bytes;
    if (this.#used > this.#bytes.length) throw new Error("the list has no room for an argument");
    return at;
  }

  #setWord(word: number, value: number): void {
    this.#halves[2 * word] = value;
    this.#halves[2 * word + 1] = Math.floor(value / 2 ** 32);
  }

  #low(call: number, field: number): number {
    return this.#halves[2 * (wordOf(call) + field)] as number;
  }
}

function wordOf(call: number): number {
  return STACK_BYTES / POINTER_BYTES + call * CALL_WORDS;
}
