/** Small helpers for the plain collections that actors keep. */

export function ensure<Key, Value>(map: Map<Key, Value>, key: Key, make: () => Value): Value {
  let value = map.get(key);
  if (value === undefined) {
    value = make();
    map.set(key, value);
  }
  return value;
}

export function append<Key, Item>(map: Map<Key, Item[]>, key: Key, item: Item): void {
  const items = map.get(key);
  if (items === undefined) map.set(key, [item]);
  else items.push(item);
}

/** The first position at which `isBefore` is false, in items where it is true and then false. */
export function partitionPoint<Item>(
  items: readonly Item[],
  isBefore: (item: Item) => boolean,
): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(items[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low;
}

export type Compare<Item> = (a: Item, b: Item) => number;

export function insertSorted<Item>(items: Item[], item: Item, compare: Compare<Item>): void {
  const at = partitionPoint(items, (other) => compare(other, item) <= 0);
  if (at === items.length) items.push(item);
  else items.splice(at, 0, item);
}

/** `compare` must tell any two items apart. */
export function removeSorted<Item>(items: Item[], item: Item, compare: Compare<Item>): void {
  const at = items[0] === item ? 0 : partitionPoint(items, (other) => compare(other, item) < 0);
  if (items[at] !== item) throw new Error("a sorted list is out of order");
  if (at === 0) items.shift();
  else items.splice(at, 1);
}

/** For short lists. It keeps their order, and unlike `splice` makes no new array. */
export function removeItem<Item>(items: Item[], item: Item): void {
  const from = items.lastIndexOf(item);
  if (from < 0) throw new Error("a list lacks an item");
  for (let at = from + 1; at < items.length; at += 1) items[at - 1] = items[at] as Item;
  items.pop();
}

/** Past `limit`, drops the oldest eighth: one at a time would scan the holes left each time. */
export function keepNewest<Key>(items: Map<Key, unknown> | Set<Key>, limit: number): void {
  if (items.size <= limit) return;
  for (const key of items.keys()) {
    items.delete(key);
    if (items.size <= limit - limit / 8) return;
  }
}

/** For objects, arrays and what is not an object. A field that is undefined counts as missing. */
export function isSameData(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  const one = a as Record<string, unknown>;
  const other = b as Record<string, unknown>;
  for (const key in one) if (!isSameData(one[key], other[key])) return false;
  for (const key in other) if (one[key] === undefined && other[key] !== undefined) return false;
  return Array.isArray(a) === Array.isArray(b);
}

/** Like `a - b`, but two infinities are equal. */
export function compareNumbers(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** A whole list that comes in pages of `limit` items, of which only the last is short. */
export async function allPages<Item>(
  limit: number,
  pageAfter: (last?: Item) => Promise<Item[]>,
): Promise<Item[]> {
  const items: Item[] = [];
  for (;;) {
    const page = await pageAfter(items.at(-1));
    items.push(...page);
    if (page.length < limit) return items;
  }
}
