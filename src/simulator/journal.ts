import type { Input } from "../actors/actor.ts";
import { pack, unpack } from "../protocol/codec.ts";
import type { Disk } from "./disk.ts";
import type { Surroundings } from "./events.ts";

/** How often a journal that is full, or out of reach, is tried again. */
const RETRY_MS = 200;

/** The process that writes. */
export interface Writer {
  readonly name: string;
  /** Like the agenda's, but put off while the process is paused, and dropped if it has ended. */
  after(delayMs: number, action: () => void): void;
  deliver(input: Input): void;
  /** Whether an input waits for the next step. */
  hasUnread(type: Input["type"]): boolean;
  reaches(disk: Disk): boolean;
  /** Null unless it is time for one. */
  snapshot(): Uint8Array | null;
  onStored(records: number): void;
  onFenced(term: number): void;
}

interface Write {
  readonly records: number;
  readonly snapshot: Uint8Array | null;
}

/** One writer's hold on a journal, from `open` until it is closed or fenced. */
export class OpenJournal {
  readonly #world: Surroundings;
  readonly #disk: Disk;
  readonly #term: number;
  readonly #writer: Writer;
  #unstored: Uint8Array[] = [];
  #busy = true;
  #closed = false;
  #inFlight: Write | null = null;
  /** How many unstored records the actor was last told of; null unless it is stalled. */
  #toldOf: number | null = null;
  #afterStep: (() => void) | null = null;

  constructor(world: Surroundings, disk: Disk, term: number, writer: Writer) {
    this.#world = world;
    this.#disk = disk;
    this.#term = term;
    this.#writer = writer;
    this.#afterLatency(() => this.#open());
  }

  add(record: unknown): void {
    this.#unstored.push(pack(record));
  }

  /** Only between steps, so that the records of a step stay together. */
  #flush(): void {
    if (this.#busy || this.#closed || this.#unstored.length === 0) return;
    this.#busy = true;
    const write = { records: this.#unstored.length, snapshot: this.#writer.snapshot() };
    this.#inFlight = write;
    this.#afterLatency(() => this.#finish(write));
  }

  /** Nobody will hear how a write in flight went, so chance decides. */
  close(): void {
    const write = this.#inFlight;
    const couldLand = write && this.#disk.writer === this && !this.#disk.full;
    if (couldLand && this.#world.random.chance(0.5)) this.#land(write);
    this.#inFlight = null;
    this.#closed = true;
  }

  #after(delayMs: number, action: () => void): void {
    this.#writer.after(delayMs, () => {
      if (!this.#closed) action();
    });
  }

  #afterLatency(action: () => void): void {
    const attempt = (): void => {
      if (this.#writer.reaches(this.#disk)) action();
      else this.#after(RETRY_MS, attempt);
    };
    this.#after(this.#world.random.within(this.#disk.latencyMs), attempt);
  }

  #open(): void {
    const disk = this.#disk;
    if (disk.term > this.#term) {
      this.#writer.onFenced(this.#term);
    } else if (disk.full) {
      this.#stall(() => this.#afterLatency(() => this.#open()));
    } else {
      disk.term = this.#term;
      disk.writer = this;
      this.#unstall();
      const input = {
        type: "opened",
        term: this.#term,
        snapshot: disk.snapshot && unpack(disk.snapshot),
        records: disk.records.map((record) => unpack(record)),
      } as const;
      this.#world.emit({ type: "opened", name: this.#writer.name, disk: disk.name, input });
      this.#writer.deliver(input);
      // The actor has yet to read what it opened, so its state is not fit for a snapshot.
      this.#whenRead("opened", () => this.#resume());
    }
  }

  #finish(write: Write): void {
    this.#inFlight = null;
    if (this.#disk.writer !== this) {
      this.#writer.onFenced(this.#term);
    } else if (this.#disk.full) {
      this.#stall(() => this.#resume());
    } else {
      this.#land(write);
      this.#unstall();
      this.#writer.onStored(write.records);
      this.#resume();
    }
  }

  #land({ records, snapshot }: Write): void {
    const landed = this.#unstored.splice(0, records);
    this.#world.emit({ type: "stored", disk: this.#disk.name, records: landed });
    if (snapshot) {
      this.#disk.snapshot = snapshot;
      this.#disk.records = [];
    } else {
      for (const record of landed) this.#disk.records.push(record);
    }
  }

  #resume(): void {
    this.#busy = false;
    this.#flush();
  }

  #stall(retry: () => void): void {
    if (this.#toldOf !== this.#unstored.length) {
      this.#toldOf = this.#unstored.length;
      const unstored = this.#unstored.map((record) => unpack(record));
      this.#writer.deliver({ type: "stalled", problem: "the disk is full", unstored });
    }
    this.#after(RETRY_MS, () => this.#whenRead("stalled", retry));
  }

  #unstall(): void {
    if (this.#toldOf !== null) this.#writer.deliver({ type: "unstalled" });
    this.#toldOf = null;
  }

  #whenRead(type: Input["type"], action: () => void): void {
    if (this.#writer.hasUnread(type)) this.#afterStep = action;
    else action();
  }

  /** The actor has read all its inputs, and given all the records that answer them. */
  onStepped(): void {
    const action = this.#afterStep;
    this.#afterStep = null;
    action?.();
    this.#flush();
  }
}
