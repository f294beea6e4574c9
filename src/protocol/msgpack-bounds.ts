/**
 * The decoder makes room for an array as soon as it reads the length, so fifty bytes that announce
 * long arrays would exhaust the heap. This reads only the lengths, and goes first.
 */

/** The encoder stops at 100. */
const MAX_DEPTH = 128;

const FIRST_WIDE = 0xc4;
const FIRST_ARRAY = 0xdc;
const FIRST_MAP = 0xde;
/** For each head from 0xc4 on: the bytes of its length, and the bytes that the length leaves out. */
// biome-ignore format: a table
const [LENGTH_BYTES, FIXED_BYTES] = [
  // bin, ext, float, uint, int, fixext, str, array, map
  [[1, 2, 4], [1, 2, 4], [0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0, 0], [1, 2, 4], [2, 4], [2, 4]],
  [[0, 0, 0], [1, 1, 1], [4, 8], [1, 2, 4, 8], [1, 2, 4, 8], [2, 3, 5, 9, 17], [0, 0, 0]],
].map((row) => Uint8Array.from(row.flat())) as [Uint8Array, Uint8Array];

/** Returns the bytes, unless their values nest too deeply or announce more than is there. */
export function bounded(bytes: Uint8Array): Uint8Array {
  /** The items still to come: in all, and as that will stand when each open array or map ends. */
  let owed = 0;
  const ends: number[] = [];
  for (let at = 0; at < bytes.length; ) {
    const head = bytes[at++] as number;
    if (owed > 0) owed--;
    else ends.length = 0;
    if (head < 0x80 || head >= 0xe0) continue;
    let items = 0;
    if (head < 0x90) items = 2 * (head & 15);
    else if (head < 0xa0) items = head & 15;
    else if (head < 0xc0) at += head & 31;
    else if (head >= FIRST_WIDE) {
      let length = 0;
      for (let left = LENGTH_BYTES[head - FIRST_WIDE] as number; left > 0; left--) {
        length = length * 256 + (bytes[at++] ?? 0);
      }
      if (head >= FIRST_ARRAY) items = head >= FIRST_MAP ? 2 * length : length;
      else at += length + (FIXED_BYTES[head - FIRST_WIDE] as number);
    }
    if (items === 0) continue;
    while (ends.length > 0 && (ends[ends.length - 1] as number) > owed) ends.pop();
    if (ends.push(owed) > MAX_DEPTH) throw new RangeError("its values nest too deeply");
    owed += items;
    if (owed > bytes.length - at) throw new RangeError("it announces more values than it holds");
  }
  return bytes;
}
