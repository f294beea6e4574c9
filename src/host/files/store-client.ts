/** An executor's way to the store, through whichever master answers first. */
import { randomBytes } from "node:crypto";
import { Gatherer } from "../../images/gatherer.ts";
import { type Address, address, isAddress } from "../../protocol/address.ts";
import { STORE_CHUNK_BYTES, STORES } from "../../protocol/files.ts";
import type { Refusal, Request, Results } from "../../protocol/requests.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { Bus } from "../../runtime/ports.ts";
import { createRequester, type Requester } from "../../runtime/requests.ts";
import { retry } from "../../runtime/retry.ts";

const TIMEOUT_MS = 15_000;
/** On a slow link, an early repeat would send a chunk twice, and so make the next one later still. */
const CHUNK_PATIENCE_MS = 1500;
/** The last chunk is answered once all of the blob is on the disk. */
const SYNC_BYTES_PER_MS = 10_000;

/** Trying again would not help. */
export class StoreRefused extends Error {}

/** No master answers, or none can serve it just now. */
class StoreAway extends Error {}

/** With the pauses between them, these outlast an outage of an hour. */
const MAX_TRIES_WHILE_AWAY = 750;
/** After any other failure, such as damage. */
const MAX_TRIES = 5;
const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 5000;

/** Undefined if it should give up. An outage of the masters must cost no task its work. */
export function pauseAfterFailure(error: unknown, tries: number): number | undefined {
  const maxTries = error instanceof StoreAway ? MAX_TRIES_WHILE_AWAY : MAX_TRIES;
  if (error instanceof StoreRefused || tries >= maxTries) return undefined;
  return backOffMs(tries - 1, FIRST_PAUSE_MS, MAX_PAUSE_MS);
}

export function persist<Result>(
  attempt: () => Promise<Result>,
  signal: AbortSignal,
  isFinal: () => boolean = () => false,
) {
  const pauseAfter = (error: unknown, tries: number): number | undefined =>
    signal.aborted || isFinal() ? undefined : pauseAfterFailure(error, tries);
  return retry(attempt, pauseAfter, signal);
}

export type Store = Pick<StoreClient, "put" | "read">;

const newName = (): string => randomBytes(8).toString("hex");

export class StoreClient {
  readonly #requester: Requester;
  #server: Address | undefined;

  constructor(bus: Bus, agentId: string) {
    // The bus lets every agent speak to gateways under this kind, whichever release admitted it.
    this.#requester = createRequester(bus, address("logs", agentId, newName()));
  }

  /** Stores it whole or not at all. */
  async put(
    name: string,
    bytes: AsyncIterable<Uint8Array> | Uint8Array[],
    signal?: AbortSignal,
  ): Promise<void> {
    const [server, transfer] = [await this.#locate(signal), newName()];
    const gatherer = new Gatherer();
    let [offset, size] = [0, 0];
    const write = async (chunk: Buffer, isLast: boolean): Promise<void> => {
      const request = {
        type: "writeBlob",
        transfer,
        name,
        offset,
        bytes: chunk as Buffer<ArrayBuffer>,
        isLast,
      } as const;
      await this.#ask(server, request, signal, isLast ? size / SYNC_BYTES_PER_MS : 0);
      offset += chunk.length;
    };
    for await (const piece of bytes) {
      gatherer.add(piece);
      size += piece.length;
      while (size - offset > STORE_CHUNK_BYTES) {
        await write(gatherer.take(STORE_CHUNK_BYTES) as Buffer, false);
      }
    }
    await write(gatherer.take(size - offset) as Buffer, true);
  }

  async *read(name: string, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const [server, transfer] = [await this.#locate(signal), newName()];
    for (let offset = 0; ; ) {
      const { bytes } = await this.#ask(
        server,
        { type: "readBlob", transfer, name, offset },
        signal,
      );
      if (bytes.length === 0) return;
      offset += bytes.length;
      yield bytes;
    }
  }

  close(): void {
    this.#requester.close();
  }

  async #locate(signal: AbortSignal | undefined): Promise<Address> {
    if (this.#server) return this.#server;
    const { authority } = await this.#ask(STORES, { type: "locate" }, signal);
    if (!isAddress(authority)) throw new Error("a master gave no address for its store");
    this.#server = authority;
    return authority;
  }

  async #ask<Asked extends Request>(
    to: Address,
    request: Asked,
    signal: AbortSignal | undefined,
    moreMs = 0,
  ): Promise<Results[Asked["type"]]> {
    const patienceMs = request.type === "locate" ? 0 : CHUNK_PATIENCE_MS;
    const options = { timeoutMs: TIMEOUT_MS + moreMs, patienceMs, ...(signal && { signal }) };
    const answer = await this.#requester.request(to, request, options);
    if ("result" in answer) return answer.result;
    // Another master may do better.
    this.#server = undefined;
    throw errorFor(answer.refusal);
  }
}

function errorFor({ code, message }: Refusal): Error {
  if (code === "unavailable") return new StoreAway("no master answers");
  if (code === "conflict") return new StoreAway(message);
  // What looks damaged may just have been replaced.
  return code === "invalid" ? new Error(message) : new StoreRefused(message);
}
