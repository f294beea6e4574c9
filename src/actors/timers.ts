/** At most one deadline for each key, in a binary heap of plain data. */
export interface Timers<Key> {
  readonly heap: Timer<Key>[];
  readonly byKey: Map<Key, Timer<Key>>;
}

interface Timer<Key> {
  readonly key: Key;
  atMs: number;
  position: number;
}

export function createTimers<Key>(): Timers<Key> {
  return { heap: [], byKey: new Map() };
}

export function nextAtMs(timers: Timers<unknown>): number {
  return timers.heap[0]?.atMs ?? Infinity;
}

/** Replaces the key's deadline. Infinity removes it. */
export function setTimer<Key>({ heap, byKey }: Timers<Key>, key: Key, atMs: number): void {
  let timer = byKey.get(key);
  if (atMs === (timer?.atMs ?? Infinity)) return;
  if (timer === undefined) {
    timer = { key, atMs, position: heap.length };
    byKey.set(key, timer);
    heap.push(timer);
  } else if (atMs === Infinity) {
    byKey.delete(key);
    const last = heap.pop() as Timer<Key>;
    if (last === timer) return;
    last.position = timer.position;
    timer = last;
  } else {
    timer.atMs = atMs;
  }
  settle(heap, timer);
}

/** Only ever brings the key's deadline forward. */
export function advanceTimer<Key>(timers: Timers<Key>, key: Key, atMs: number): void {
  if (atMs < (timers.byKey.get(key)?.atMs ?? Infinity)) setTimer(timers, key, atMs);
}

/** Removes the keys whose time has come, and returns them, earliest first. */
export function takeDue<Key>(timers: Timers<Key>, nowMs: number): Key[] {
  const due: Key[] = [];
  for (let first = timers.heap[0]; first && first.atMs <= nowMs; first = timers.heap[0]) {
    due.push(first.key);
    setTimer(timers, first.key, Infinity);
  }
  return due;
}

function settle<Key>(heap: Timer<Key>[], timer: Timer<Key>): void {
  const swapWith = (other: Timer<Key>): void => {
    const { position } = other;
    other.position = timer.position;
    heap[other.position] = other;
    timer.position = position;
  };
  while (timer.position > 0) {
    const parent = heap[(timer.position - 1) >> 1] as Timer<Key>;
    if (parent.atMs <= timer.atMs) break;
    swapWith(parent);
  }
  for (;;) {
    const left = heap[2 * timer.position + 1];
    const right = heap[2 * timer.position + 2];
    const child = left && right && right.atMs < left.atMs ? right : left;
    if (child === undefined || child.atMs >= timer.atMs) break;
    swapWith(child);
  }
  heap[timer.position] = timer;
}
