/** Within one instant, nothing of a later phase happens while something of an earlier one is due. */
export const PHASE = { arrive: 0, step: 1, stepLast: 2 } as const;
type Phase = (typeof PHASE)[keyof typeof PHASE];

interface Scheduled {
  readonly atMs: number;
  readonly phase: Phase;
  readonly order: number;
  readonly action: () => void;
}

function isBefore(a: Scheduled, b: Scheduled): boolean {
  return (a.atMs - b.atMs || a.phase - b.phase || a.order - b.order) < 0;
}

/** Virtual time, in whole milliseconds, and a binary heap of what is to happen. */
export class Agenda {
  nowMs = 0;
  readonly #heap: Scheduled[] = [];
  #added = 0;

  /** A time in the past means now; Infinity means never. */
  at(timeMs: number, action: () => void, phase: Phase = PHASE.arrive): void {
    if (timeMs === Number.POSITIVE_INFINITY) return;
    if (Number.isNaN(timeMs)) throw new Error("a time must be a number");
    const atMs = Math.max(this.nowMs, Math.ceil(timeMs));
    const scheduled = { atMs, phase, order: this.#added++, action };
    const heap = this.#heap;
    let index = heap.length;
    while (index > 0) {
      const parent = heap[(index - 1) >> 1];
      if (!parent || !isBefore(scheduled, parent)) break;
      heap[index] = parent;
      index = (index - 1) >> 1;
    }
    heap[index] = scheduled;
  }

  after(delayMs: number, action: () => void): void {
    this.at(this.nowMs + delayMs, action);
  }

  /** Infinity when nothing is left to happen. */
  get nextMs(): number {
    return this.#heap[0]?.atMs ?? Number.POSITIVE_INFINITY;
  }

  /** Moves on to the next instant at which something happens, and lets all of it happen. */
  runInstant(): void {
    this.nowMs = this.#heap[0]?.atMs ?? this.nowMs;
    for (let next = this.#heap[0]; next?.atMs === this.nowMs; next = this.#heap[0]) {
      this.#removeFirst();
      next.action();
    }
  }

  #removeFirst(): void {
    const heap = this.#heap;
    const last = heap.pop();
    if (!last || heap.length === 0) return;
    let index = 0;
    while (2 * index + 1 < heap.length) {
      let childIndex = 2 * index + 1;
      let child = heap[childIndex];
      const sibling = childIndex + 1 < heap.length ? heap[childIndex + 1] : undefined;
      if (child && sibling && isBefore(sibling, child)) {
        child = sibling;
        childIndex++;
      }
      if (!child || !isBefore(child, last)) break;
      heap[index] = child;
      index = childIndex;
    }
    heap[index] = last;
  }
}
