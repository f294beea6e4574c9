import { setTimeout as sleep } from "node:timers/promises";
import {
  DiscardPolicy,
  type JetStreamManager,
  jetstream,
  StorageType,
  type StreamInfo,
} from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { toToken } from "../../protocol/address.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { messageOf } from "../log.ts";
import { StorageDamaged, StorageFull } from "../ports.ts";
import { isFull, isMissingStream, JETSTREAM_OPTIONS, type StoreOptions } from "./jetstream.ts";
import { decodePart, isForeign, type Part } from "./journal-format.ts";
import { StreamPublisher } from "./stream-publisher.ts";

/** With parts of the largest size, this stays well under what a server buffers for a client. */
const READS_IN_FLIGHT = 64;
/** Leaders to try before damage counts as that of all replicas. */
const MAX_LEADERS = 5;
const ELECTION_MS = 1000;

export interface Extent {
  readonly first: number;
  readonly last: number;
  /** 0 until a restore or a repair. It is kept as the stream's description. */
  readonly generation: number;
}

interface Tail {
  /** Of the stream's last message. */
  readonly seq: number;
  /** These three are of the last that is not foreign. */
  readonly partSeq?: number;
  readonly data?: Uint8Array;
  readonly part?: Part | undefined;
  readonly isAllForeign?: boolean;
}

function extentOf({ state, config }: StreamInfo): Extent {
  const generation = Number(/^generation (\d+)$/.exec(config.description ?? "")?.[1] ?? 0);
  return { first: Math.max(state.first_seq, 1), last: state.last_seq, generation };
}

/** Single attempts at what a journal needs of its stream. */
export class Stream {
  readonly name: string;
  readonly connection: NatsConnection;
  readonly #subject: string;
  readonly #publisher: StreamPublisher;
  readonly #manager: JetStreamManager;
  readonly #options: StoreOptions;

  static async of(connection: NatsConnection, journal: string, options: StoreOptions) {
    const manager = await jetstream(connection, JETSTREAM_OPTIONS).jetstreamManager(false);
    return new Stream(connection, manager, toToken(journal), options);
  }

  private constructor(
    connection: NatsConnection,
    manager: JetStreamManager,
    token: string,
    options: StoreOptions,
  ) {
    this.name = `allot_journal_${token}`;
    this.connection = connection;
    this.#subject = `allot-journal.${token}`;
    this.#publisher = new StreamPublisher(connection, this.#subject);
    this.#manager = manager;
    this.#options = options;
  }

  /** For messages, with its files where they are known. */
  get place(): string {
    const { files } = this.#options;
    const folder = files && (files.folderOf(this.name) ?? files.dir);
    return `the NATS stream ${this.name}${folder ? `, in ${folder},` : ""}`;
  }

  /**
   * A replica whose files are damaged can still be elected, and would then speak for two sound
   * ones. So one that shows damage is asked to step down.
   */
  async fromSoundReplica<Result>(
    attempt: () => Promise<Result>,
    showsDamage: (result: Result) => boolean = () => false,
  ): Promise<Result> {
    for (let leaders = 1; leaders < MAX_LEADERS && this.#options.replicas > 1; leaders++) {
      try {
        const result = await attempt();
        if (!showsDamage(result)) return result;
      } catch (error) {
        if (!(error instanceof StorageDamaged)) throw error;
      }
      const stepDown = `$JS.API.STREAM.LEADER.STEPDOWN.${this.name}`;
      await this.connection.request(stepDown, "", { timeout: ELECTION_MS }).catch(() => {});
      await sleep(ELECTION_MS);
    }
    return attempt();
  }

  async setGeneration(generation: number): Promise<void> {
    await this.#manager.streams.update(this.name, { description: `generation ${generation}` });
    this.#options.files?.forget(this.name);
    await this.sync();
  }

  async extent(): Promise<Extent | undefined> {
    try {
      return extentOf(await this.#manager.streams.info(this.name));
    } catch (error) {
      if (isMissingStream(error)) return undefined;
      throw error;
    }
  }

  async ensure(): Promise<Extent> {
    this.#options.files?.forget(this.name);
    const found = await this.extent();
    if (found) return found;
    this.#options.files?.checkRoom(0);
    const created = this.#manager.streams.add({
      name: this.name,
      subjects: [this.#subject],
      storage: StorageType.File,
      num_replicas: this.#options.replicas,
      // Should someone give the stream a limit, it must refuse and not forget.
      discard: DiscardPolicy.New,
      allow_direct: true,
    });
    return extentOf(await created.catch(rethrowFull));
  }

  async publish(bytes: Uint8Array, lastSequence: number): Promise<void> {
    this.#options.files?.checkRoom(bytes.length);
    await this.#publisher.publish(bytes, lastSequence).catch(rethrowFull);
  }

  /** Looks back past foreign messages, as far as the one after `floor`. */
  async last(floor = 0): Promise<Tail | undefined> {
    const { streams } = this.#manager;
    let message = await streams.getMessage(this.name, { last_by_subj: this.#subject });
    if (!message) return undefined;
    const { seq } = message;
    while (message && isForeign(message.data)) {
      const before: number = message.seq - 1;
      if (before <= floor) return { seq, isAllForeign: true };
      message = await streams.getMessage(this.name, { seq: before });
    }
    if (!message) return { seq };
    const { data } = message;
    return { seq, data, partSeq: message.seq, part: decodePart(data, this.name, message.seq) };
  }

  /** Reads by sequence, as a consumer might be placed on a server that has just died. */
  async read(firstSeq: number, lastSeq: number): Promise<(Uint8Array | null)[]> {
    const { direct, streams } = this.#manager;
    const messages = new Array<Uint8Array | null>(Math.max(0, lastSeq - firstSeq + 1)).fill(null);
    let next = firstSeq;
    const reader = async () => {
      while (next <= lastSeq) {
        const seq = next++;
        // Any replica may answer a direct read, but only the leader's "no" is final.
        const quick = await direct.getMessage(this.name, { seq }).catch(() => null);
        const message = quick ?? (await streams.getMessage(this.name, { seq }));
        messages[seq - firstSeq] = message?.data ?? null;
      }
    };
    await Promise.all(Array.from({ length: READS_IN_FLIGHT }, reader)).finally(() => {
      next = Infinity;
    });
    return messages;
  }

  async purgeBefore(seq: number): Promise<void> {
    // Without a filter, the server rewrites the block that holds the snapshot, and does not sync it.
    const filter = this.#options.files?.syncsItself() === false && { filter: this.#subject };
    await this.#manager.streams.purge(this.name, { seq, ...filter });
  }

  /** After a write, and before anyone is told of it. */
  async sync(): Promise<void> {
    // Not an error to try again after: the write is there, and would be stored twice.
    await this.#options.files?.sync(this.name).catch((error: unknown) => {
      throw new StorageUnreadable(`cannot sync the NATS stream ${this.name}: ${messageOf(error)}`);
    });
  }
}

function rethrowFull(error: unknown): never {
  throw isFull(error) ? new StorageFull(`no room in NATS: ${messageOf(error)}`) : error;
}
