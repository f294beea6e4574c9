/** A pool's two ways in: one call as a promise, and many as an iterable. */
import { unpackValue } from "../library/values.ts";
import type { Call } from "./calls.ts";
import type { Pool } from "./pool.ts";

/** For each worker, `map` reads at least this far ahead, so that one slow call idles no worker. */
const MIN_AHEAD = 8;
/** Of the arguments and results that one `map` holds. */
const MAX_AHEAD_BYTES = 128 << 20;

/** No value that can be sent holds a signal, so this can only be the call's options. */
function isOptions(value: unknown): value is { signal: AbortSignal } {
  return (value as { signal?: unknown } | null | undefined)?.signal instanceof AbortSignal;
}

export function call(pool: Pool, name: string, args: unknown[]): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const last = args.at(-1);
    const signal = isOptions(last) ? last.signal : undefined;
    signal?.throwIfAborted();
    const abort = (): void => {
      pool.abandon(submitted);
      reject(signal?.reason);
    };
    const values = signal ? args.slice(0, -1) : args;
    const submitted = pool.submit(name, values, signal !== undefined, (error, result) => {
      signal?.removeEventListener("abort", abort);
      try {
        if (result === undefined) reject(error);
        else resolve(unpackValue(result));
      } catch (unreadable) {
        reject(unreadable);
      }
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

interface Item {
  call?: Call;
  outcome?: { error: unknown; result?: Uint8Array | undefined };
  bytes: number;
}

/** The calls of one `map` that its consumer has not reached. */
class ReadAhead {
  readonly items = new Set<Item>();
  isDry = false;
  /** An item has its outcome, or the source has answered. */
  changed: () => void = () => {};
  readonly #pool: Pool;
  readonly #name: string;
  readonly #source: Iterator<unknown> | AsyncIterator<unknown>;
  #bytes = 0;
  #isPulling = false;

  constructor(pool: Pool, name: string, source: Iterator<unknown> | AsyncIterator<unknown>) {
    this.#pool = pool;
    this.#name = name;
    this.#source = source;
  }

  /** It never waits for the source, which may itself be waiting for a result to be consumed. */
  fill(): void {
    const { config, waiting } = this.#pool;
    const most = config.workers * Math.max(MIN_AHEAD, 2 * waiting.depthOf(this.#name));
    while (!this.isDry && !this.#isPulling && this.items.size < most) {
      if (this.#bytes >= MAX_AHEAD_BYTES) return;
      try {
        const next = this.#source.next();
        if ("then" in next) this.#await(next);
        else this.#take(next);
      } catch (error) {
        this.#end(error);
      }
    }
  }

  consume(item: Item): void {
    this.items.delete(item);
    this.#bytes -= item.bytes;
  }

  close(): void {
    for (const { call } of this.items) if (call) this.#pool.abandon(call);
    this.#release();
  }

  #release(): void {
    if (this.isDry) return;
    this.isDry = true;
    Promise.resolve(this.#source.return?.()).catch(() => {});
  }

  #await(next: PromiseLike<IteratorResult<unknown>>): void {
    this.#isPulling = true;
    void Promise.resolve(next)
      .then((result) => this.#take(result))
      .catch((error) => this.#end(error))
      .then(() => {
        this.#isPulling = false;
        this.fill();
        this.changed();
      });
  }

  #take({ done, value }: IteratorResult<unknown>): void {
    this.isDry ||= done === true;
    if (this.isDry) return;
    const item: Item = { bytes: 0 };
    item.call = this.#pool.submit(this.#name, [value], false, (error, result) => {
      item.outcome = { error, result };
      this.#count(item, result?.length ?? 0);
      this.changed();
    });
    this.#count(item, item.call.args.length);
    this.items.add(item);
  }

  #count(item: Item, bytes: number): void {
    item.bytes += bytes;
    this.#bytes += bytes;
  }

  /** The results before it still come first. */
  #end(error: unknown): void {
    this.items.add({ outcome: { error }, bytes: 0 });
    this.#release();
  }
}

export async function* map(
  pool: Pool,
  name: string,
  items: Iterable<unknown> | AsyncIterable<unknown>,
  signal: AbortSignal | undefined,
): AsyncGenerator<unknown, void> {
  const source =
    Symbol.asyncIterator in Object(items)
      ? (items as AsyncIterable<unknown>)[Symbol.asyncIterator]()
      : (items as Iterable<unknown>)[Symbol.iterator]();
  const ahead = new ReadAhead(pool, name, source);
  const abort = (): void => {
    ahead.close();
    ahead.changed();
  };
  const until = async (isSo: () => boolean): Promise<void> => {
    while (!isSo() && !signal?.aborted) {
      await new Promise<void>((resolve) => {
        ahead.changed = resolve;
      });
    }
  };
  signal?.throwIfAborted();
  signal?.addEventListener("abort", abort, { once: true });
  try {
    do {
      ahead.fill();
      await until(() => ahead.items.size > 0 || ahead.isDry);
      // A set's iterator also visits what is added meanwhile.
      for (const item of ahead.items) {
        if (item.outcome === undefined) await until(() => item.outcome !== undefined);
        signal?.throwIfAborted();
        if (item.outcome?.result === undefined) throw item.outcome?.error;
        ahead.consume(item);
        ahead.fill();
        yield unpackValue(item.outcome.result);
      }
      signal?.throwIfAborted();
    } while (!ahead.isDry);
  } finally {
    signal?.removeEventListener("abort", abort);
    ahead.close();
  }
}
