/** Collects pieces of any size, and hands out those of the size that is asked for. */
export class Gatherer {
  #pieces: Uint8Array[] = [];
  #bytes = 0;

  add(piece: Uint8Array): void {
    this.#pieces.push(piece);
    this.#bytes += piece.length;
  }

  take(size: number): Buffer | undefined {
    if (this.#bytes < size) return undefined;
    const all = Buffer.concat(this.#pieces);
    this.#pieces = [all.subarray(size)];
    this.#bytes -= size;
    return all.subarray(0, size);
  }
}
