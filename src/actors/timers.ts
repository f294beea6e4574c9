/** At most one deadline for each key, in a binary heap of plain data. */
export interface Timers<Key> {
  readonly heap: Timer<Key>[];
  /** By position. Apart from the timers, so that comparing them reads little memory. */
  readonly timesMs: number[];
  readonly byKey: Map<Key, Timer<Key>>;
}

interface Timer<Key> {
  readonly key: Key;
  position: number;
}

export function createTimers<Key>(): Timers<Key> {
  return { heap: [], timesMs: [], byKey: new Map() };
}

export function nextAtMs({ heap, timesMs }: Timers<unknown>): number {
  return heap.length === 0 ? Infinity : (timesMs[0] as number);
}

function atMsOf<Key>({ timesMs }: Timers<Key>, timer: Timer<Key> | undefined): number {
  return timer === undefined ? Infinity : (timesMs[timer.position] as number);
}

/** Replaces the key's deadline. Infinity removes it. */
export function setTimer<Key>(timers: Timers<Key>, key: Key, atMs: number): void {
  const { heap, timesMs, byKey } = timers;
  let timer = byKey.get(key);
  if (atMs === atMsOf(timers, timer)) return;
  if (timer === undefined) {
    timer = { key, position: heap.length };
    byKey.set(key, timer);
    heap.push(timer);
    timesMs.push(atMs);
  } else if (atMs === Infinity) {
    byKey.delete(key);
    const last = heap.pop() as Timer<Key>;
    atMs = timesMs.pop() as number;
    if (last === timer) return;
    last.position = timer.position;
    timer = last;
  }
  settle(timers, timer, atMs);
}

/** Only ever brings the key's deadline forward. */
export function advanceTimer<Key>(timers: Timers<Key>, key: Key, atMs: number): void {
  if (atMs < atMsOf(timers, timers.byKey.get(key))) setTimer(timers, key, atMs);
}

/** Removes the keys whose time has come, and returns them, earliest first. */
export function takeDue<Key>(timers: Timers<Key>, nowMs: number): Key[] {
  const due: Key[] = [];
  for (let first = timers.heap[0]; first && nextAtMs(timers) <= nowMs; first = timers.heap[0]) {
    due.push(first.key);
    setTimer(timers, first.key, Infinity);
  }
  return due;
}

/** Finds the place of a timer with that deadline, starting from its `position`. */
function settle<Key>({ heap, timesMs }: Timers<Key>, timer: Timer<Key>, atMs: number): void {
  let at = timer.position;
  for (;;) {
    let other = (at - 1) >> 1;
    if (at === 0 || (timesMs[other] as number) <= atMs) {
      other = 2 * at + 1;
      const hasRight = other + 1 < heap.length;
      if (hasRight && (timesMs[other + 1] as number) < (timesMs[other] as number)) other += 1;
      if (other >= heap.length || (timesMs[other] as number) >= atMs) break;
    }
    const moved = heap[other] as Timer<Key>;
    moved.position = at;
    heap[at] = moved;
    timesMs[at] = timesMs[other] as number;
    at = other;
  }
  timer.position = at;
  heap[at] = timer;
  timesMs[at] = atMs;
}
