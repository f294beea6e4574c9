const NEWLINE = 10;
/** A longer line is passed on in pieces. */
const MAX_LINE_BYTES = 64 << 10;
const NOTHING = Buffer.alloc(0);

/** Cuts one stream of one rank into whole lines, so that it can share a file with others. */
export class RankLines {
  readonly #label: Buffer;
  #rest: Buffer = NOTHING;

  /** `label` goes before each line. */
  constructor(label = "") {
    this.#label = Buffer.from(label);
  }

  /** Returns what can be written now. */
  take(bytes: Uint8Array): Uint8Array {
    const all = Buffer.concat([this.#rest, bytes]);
    const end = all.lastIndexOf(NEWLINE) + 1;
    this.#rest = all.subarray(end);
    const lines = this.#labelled(all.subarray(0, end));
    return this.#rest.length < MAX_LINE_BYTES ? lines : Buffer.concat([lines, this.flush()]);
  }

  /** Returns an unfinished line. With a label it is finished, or the next label would be lost in it. */
  flush(): Uint8Array {
    const rest = this.#rest;
    this.#rest = NOTHING;
    if (rest.length === 0 || this.#label.length === 0) return rest;
    return Buffer.concat([this.#label, rest, Uint8Array.of(NEWLINE)]);
  }

  #labelled(lines: Buffer): Uint8Array {
    if (this.#label.length === 0) return lines;
    const pieces: Buffer[] = [];
    for (let at = 0; at < lines.length; ) {
      const next = lines.indexOf(NEWLINE, at) + 1;
      pieces.push(this.#label, lines.subarray(at, next));
      at = next;
    }
    return Buffer.concat(pieces);
  }
}
