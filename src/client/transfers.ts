/** What sending and fetching share. */

export interface Transfer {
  /** Such as `sending data`. */
  readonly label: string;
  readonly doneBytes: number;
  readonly totalBytes: number;
}

/** Undefined once it is over. */
export type OnTransfer = (transfer: Transfer | undefined) => void;

export async function* counted(
  bytes: AsyncIterable<Uint8Array>,
  tell: (soFar: number) => void,
): AsyncGenerator<Uint8Array> {
  let soFar = 0;
  for await (const chunk of bytes) {
    soFar += chunk.length;
    tell(soFar);
    yield chunk;
  }
}
