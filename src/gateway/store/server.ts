/**
 * Carries blobs between agents and the store, a chunk for each request. The bus vouches for who asks,
 * so an agent needs no right to the store itself, and gets only those of rights.ts.
 */
import { Feed } from "../../files/feed.ts";
import { type Address, kindOf, nameOf } from "../../protocol/address.ts";
import { STORE_CHUNK_BYTES, STORES } from "../../protocol/files.ts";
import { type Answer, type RequestOf, refusal } from "../../protocol/requests.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import { type Bus, StorageFull } from "../../runtime/ports.ts";
import { type RequestHandler, serveRequests } from "../../runtime/requests.ts";
import { Refused, readFor, type Store, writeFor } from "./rights.ts";

/** Each holds about two chunks. */
const MAX_OPEN = 128;
const MAX_OPEN_OF_AGENT = 16;
const IDLE_MS = 30_000;
/** One that is over still answers a repeat of its last request for this long. */
const REMEMBER_MS = 5000;

type Step = RequestOf<"readBlob" | "writeBlob">;

/** One blob on its way. */
interface Flow {
  /** Returns the answer, and how many bytes it has moved. */
  next(step: Step): Promise<{ result: unknown; bytes: number; isOver: boolean }>;
  close(): void;
}

interface Transfer {
  readonly agentId: string;
  readonly flow: Flow;
  /** Of the next step. Null while one is under way, and once it is over. */
  offset: number | null;
  last?: { readonly offset: number; readonly answer: Promise<Answer<unknown>> };
  timer?: NodeJS.Timeout;
}

function reading(store: Store, agentId: string, name: string): Flow {
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for await (const piece of await readFor(store, agentId, name)) {
      for (let at = 0; at < piece.length; at += STORE_CHUNK_BYTES) {
        yield piece.subarray(at, at + STORE_CHUNK_BYTES);
      }
    }
  }
  const reader = chunks();
  return {
    async next() {
      const { value: bytes = new Uint8Array(), done = false } = await reader.next();
      return { result: { bytes }, bytes: bytes.length, isOver: done };
    },
    close: () => void reader.return(undefined).catch(() => {}),
  };
}

function writing(store: Store, agentId: string, name: string): Flow {
  const feed = new Feed((bytes) => writeFor(store, agentId, name, bytes));
  return {
    async next(step) {
      const { bytes, isLast } = step as RequestOf<"writeBlob">;
      await (isLast ? feed.end(bytes) : feed.write(bytes));
      return { result: null, bytes: bytes.length, isOver: isLast };
    },
    close: () => void feed.abort(),
  };
}

function refusalFor(error: unknown): Answer<never> {
  // `unavailable` would have the same request sent again, and this transfer is over.
  if (error instanceof Refused && error.code !== "unavailable") {
    return refusal(error.code, error.message);
  }
  if (error instanceof StorageUnreadable) return refusal("invalid", error.message);
  return refusal(error instanceof StorageFull ? "full" : "conflict", messageOf(error));
}

class Transfers {
  readonly #store: Store;
  readonly #all = new Map<string, Transfer>();
  readonly #open = new Set<Transfer>();

  constructor(store: Store) {
    this.#store = store;
  }

  take(agentId: string, step: Step): Answer<unknown> | Promise<Answer<unknown>> {
    const key = `${agentId} ${step.type} ${step.transfer}`;
    const transfer = this.#all.get(key) ?? this.#begin(key, agentId, step);
    if (typeof transfer === "string") return refusal("conflict", transfer);
    if (transfer.last?.offset === step.offset) return transfer.last.answer;
    if (transfer.offset !== step.offset) return refusal("conflict", "a chunk is out of order");
    transfer.last = { offset: step.offset, answer: this.#advance(key, transfer, step) };
    return transfer.last.answer;
  }

  close(): void {
    for (const [key, transfer] of this.#all) this.#forget(key, transfer);
  }

  /** Returns the problem, if it cannot. */
  #begin(key: string, agentId: string, { type, name, offset }: Step): Transfer | string {
    if (offset > 0) return "the master has given this transfer up";
    const own = [...this.#open].filter((other) => other.agentId === agentId);
    if (this.#open.size >= MAX_OPEN || own.length >= MAX_OPEN_OF_AGENT) return "the master is busy";
    const store = this.#store;
    const flow =
      type === "readBlob" ? reading(store, agentId, name) : writing(store, agentId, name);
    const transfer = { agentId, flow, offset };
    this.#all.set(key, transfer);
    this.#open.add(transfer);
    return transfer;
  }

  async #advance(key: string, transfer: Transfer, step: Step): Promise<Answer<unknown>> {
    transfer.offset = null;
    clearTimeout(transfer.timer);
    try {
      const { result, bytes, isOver } = await transfer.flow.next(step);
      if (!isOver) transfer.offset = step.offset + bytes;
      return { result };
    } catch (error) {
      return refusalFor(error);
    } finally {
      const isOver = transfer.offset === null;
      if (isOver) this.#open.delete(transfer);
      const forget = (): void => this.#forget(key, transfer);
      transfer.timer = setTimeout(forget, isOver ? REMEMBER_MS : IDLE_MS).unref();
    }
  }

  #forget(key: string, transfer: Transfer): void {
    clearTimeout(transfer.timer);
    transfer.flow.close();
    this.#all.delete(key);
    this.#open.delete(transfer);
  }
}

/** Returns a function that stops serving. */
export function serveStore(bus: Bus, self: Address, store: Store, log: Logger): () => void {
  const transfers = new Transfers(store);
  const answer: RequestHandler = (request, { from }) => {
    const isStep = request.type === "readBlob" || request.type === "writeBlob";
    if (isStep && kindOf(from) === "logs") return transfers.take(nameOf(from), request);
    return refusal("forbidden", "the store serves only agents");
  };
  const stops = [
    serveRequests(bus, STORES, () => ({ result: { authority: self } }), log),
    serveRequests(bus, self, answer, log),
  ];
  return () => {
    for (const stop of stops) stop();
    transfers.close();
  };
}
