/**
 * How far a journal has got, kept apart from it. A journal that has lost its end, or all of itself,
 * looks like a younger one, and only its mark tells the two apart. A mark moves after a write is
 * durable, so it may lag and is never ahead: a write that a crash tore lies beyond it.
 */
import { closeSync, constants, fdatasyncSync, mkdirSync, openSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import { NewerFormat, type Stored, StoredFormat } from "../protocol/stored-format.ts";
import { messageOf } from "./log.ts";
import { StorageDamaged } from "./ports.ts";
import { parseStored, readIfPresent, storedText } from "./stored.ts";

export const markFormat = StoredFormat.of(
  "a journal's mark",
  z.object({
    /** Positions compare only within one. A journal of a later one has replaced what was marked. */
    generation: z.number(),
    position: z.number(),
    /** The highest so far. These two let a repair go past what the journal has forgotten. */
    term: z.number(),
    nextId: z.number(),
    isUnderRepair: z.boolean().optional(),
  }),
);
export type Marked = Stored<typeof markFormat>;
export type Place = Pick<Marked, "generation" | "position">;

const UNMARKED: Marked = { generation: 0, position: 0, term: 0, nextId: 0 };
/** Within a sector, and always the same, so that one write replaces it whole and needs no room. */
const BYTES = 256;

export interface MarkWriter {
  /** After each write to the journal, so it is not synced. */
  advance(position: number): void;
  close(): void;
}

export class Mark {
  readonly path: string;
  /** Set by a writer that gives out ids. */
  nextId: () => number = () => 0;

  constructor(path: string) {
    this.path = path;
  }

  /** Throws StorageDamaged. */
  read(): Marked {
    const text = readIfPresent(this.path);
    try {
      return text ? parseStored(markFormat, text, this.path) : UNMARKED;
    } catch (error) {
      throw error instanceof NewerFormat ? error : new StorageDamaged(messageOf(error));
    }
  }

  /** For a repair, to which a damaged mark is as good as none. */
  salvage(): Marked {
    try {
      return this.read();
    } catch (error) {
      if (error instanceof StorageDamaged) return UNMARKED;
      throw error;
    }
  }

  /** Durable, and may move it back. */
  set(change: Partial<Marked>): MarkWriter {
    const { isUnderRepair: _, ...stored } = this.salvage();
    const marked = { ...stored, ...change, term: Math.max(stored.term, change.term ?? 0) };
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    let fd: number | undefined = openSync(this.path, constants.O_WRONLY | constants.O_CREAT, 0o600);
    const write = (position: number): void => {
      marked.position = position;
      marked.nextId = Math.max(marked.nextId, this.nextId());
      if (fd !== undefined) writeSync(fd, storedText(markFormat, marked).padEnd(BYTES), 0);
    };
    const close = (): void => {
      if (fd !== undefined) closeSync(fd);
      fd = undefined;
    };
    try {
      write(marked.position);
      fdatasyncSync(fd);
    } catch (error) {
      close();
      throw error;
    }
    const advance = (position: number): void => {
      try {
        write(position);
      } catch {
        // The write that it follows is stored, and a mark may lag.
      }
    };
    return { advance, close };
  }
}

/** What is wrong with a journal that was `found` so far, or nowhere, after `marked` was read. */
export function shortfall(marked: Marked, found: Place | undefined): string | undefined {
  if (marked.isUnderRepair) return "was left half done by a repair or a restore";
  if (found === undefined) return marked.generation + marked.position > 0 ? "is gone" : undefined;
  if (found.generation < marked.generation) return "is older than the one that was last written";
  if (found.generation > marked.generation || found.position >= marked.position) return undefined;
  return `has lost its end: it reached ${marked.position}, and now stops at ${found.position}`;
}
