/**
 * A journal in one file, `journal.N`. A writer takes over by renaming it to the next N, and then
 * works on a fresh copy. So an earlier writer, in any process, finds its name gone and can harm nothing.
 */
import { closeSync, constants, existsSync, ftruncateSync, openSync, write } from "node:fs";
import { cp, mkdir, readdir, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual, promisify } from "node:util";
import { codeOf } from "../../protocol/errors.ts";
import { replaceFile, syncFolder } from "../files.ts";
import { type Mark, type MarkWriter, shortfall } from "../mark.ts";
import {
  type Journal,
  type JournalContents,
  type JournalWriter,
  type MendableJournal,
  type OpenedJournal,
  StorageFull,
  unlessDamaged,
} from "../ports.ts";
import { decodeFile, encodeFile, encodeRecord, inspectFile } from "./journal-format.ts";

/** Syncing within a file's written length needs no commit of the file system's own journal. */
const PREALLOCATED_BYTES = 256 << 10;
const MAX_TAKEOVER_RACES = 16;
const FILE_NAME = /^journal\.(\d+)(.*\.draft)?$/;

const writeAt = promisify(write);
const pathOf = (dir: string, generation: number) => join(dir, `journal.${generation}`);

export function fileJournal(dir: string, mark?: Mark): Journal {
  return {
    async open(term) {
      for (let races = 0; ; races++) {
        try {
          return await takeOver(dir, term, mark);
        } catch (error) {
          const raced = codeOf(error) === "ENOENT";
          if (!raced || races === MAX_TAKEOVER_RACES) throw asStorageError(error, dir);
        }
      }
    },
  };
}

/** Leaves its writer undisturbed. May throw if that takes over or compacts meanwhile. */
export async function readFileJournal(dir: string): Promise<JournalContents> {
  return unlessDamaged(await inspect(dir));
}

export function mendableFileJournal(dir: string, mark: Mark): MendableJournal {
  return {
    inspect: () => inspect(dir, mark),
    copyTo: async (copy) => (existsSync(dir) ? cp(dir, copy, { recursive: true }) : undefined),
    async reset(snapshot) {
      const previous = Math.max((await latestGeneration(dir)) ?? 0, mark.salvage().generation);
      const bytes = encodeFile({ term: 0, snapshot, entries: [] });
      await makeFolder(dir);
      await replaceFile(pathOf(dir, previous + 1), bytes);
      await removeUpTo(dir, previous);
      return { generation: previous + 1, position: bytes.length };
    },
  };
}

const EMPTY = { term: 0, snapshot: null, entries: [], end: 0, damage: undefined };

async function inspect(dir: string, mark?: Mark) {
  const marked = mark?.salvage();
  const generation = await latestGeneration(dir);
  const path = generation === undefined ? `the journal in ${dir}` : pathOf(dir, generation);
  const file = generation === undefined ? undefined : await readFile(path);
  const found = file ? inspectFile(file, path) : EMPTY;
  const place = generation === undefined ? undefined : { generation, position: found.end };
  // A mark that has moved meanwhile has a writer, which may have compacted.
  const lost = marked && isDeepStrictEqual(marked, mark?.salvage()) && shortfall(marked, place);
  const damage = found.damage ?? (lost ? `${path} ${lost}` : undefined);
  return { ...found, generation, file, damage };
}

async function takeOver(dir: string, term: number, mark?: Mark): Promise<OpenedJournal | "fenced"> {
  mark?.read();
  const seen = await inspect(dir, mark);
  let contents = unlessDamaged(seen);
  if (contents.term > term) return "fenced";
  const previous = seen.generation ?? (await create(dir, term));
  const to = pathOf(dir, previous + 1);
  await rename(pathOf(dir, previous), to);
  // The earlier writer may have stored more until the rename.
  const final = await readFile(to);
  if (!seen.file?.equals(final)) contents = decodeFile(final, to);
  await removeUpTo(dir, previous);
  const writer = new FileWriter(dir, previous + 1, term, mark);
  if ((await writer.rewrite(contents)) === "fenced") return "fenced";
  return { snapshot: contents.snapshot, entries: contents.entries, writer };
}

async function removeUpTo(dir: string, generation: number): Promise<void> {
  for (const name of await readdir(dir)) {
    if (Number(FILE_NAME.exec(name)?.[1]) <= generation) await rm(join(dir, name), { force: true });
  }
}

async function makeFolder(dir: string): Promise<void> {
  await mkdir(dir, { recursive: true, mode: 0o700 });
  await syncFolder(dirname(dir));
}

async function latestGeneration(dir: string): Promise<number | undefined> {
  if (!existsSync(dir)) return undefined;
  const generations = (await readdir(dir)).flatMap((name) => {
    const match = FILE_NAME.exec(name);
    return match && !match[2] ? [Number(match[1])] : [];
  });
  return generations.length > 0 ? Math.max(...generations) : undefined;
}

async function create(dir: string, term: number): Promise<number> {
  await makeFolder(dir);
  await replaceFile(pathOf(dir, 0), encodeFile({ term, snapshot: null, entries: [] }), {
    sync: "file",
  });
  return (await latestGeneration(dir)) ?? 0;
}

class FileWriter implements JournalWriter {
  readonly #dir: string;
  readonly #path: string;
  readonly #generation: number;
  readonly #term: number;
  readonly #mark: Mark | undefined;
  #marking: MarkWriter | undefined;
  /** Unset after a rewrite, until that is known to be durable and still ours. */
  #fd: number | undefined;
  #end = 0;
  #allocated = 0;
  #call: Promise<unknown> = Promise.resolve();
  #over = false;

  constructor(dir: string, generation: number, term: number, mark: Mark | undefined) {
    this.#mark = mark;
    this.#dir = dir;
    this.#path = pathOf(dir, generation);
    this.#generation = generation;
    this.#term = term;
  }

  append(entry: Uint8Array): Promise<"stored" | "fenced"> {
    const call = this.#append(entry);
    this.#call = call;
    return call;
  }

  compact(snapshot: Uint8Array): Promise<"stored" | "fenced"> {
    const call = this.rewrite({ snapshot, entries: [] });
    this.#call = call;
    return call;
  }

  async close(): Promise<void> {
    this.#over = true;
    await this.#call.catch(() => {});
    try {
      // Without its zeros, a file that is cut short in any way has lost a record.
      if (this.#fd !== undefined) ftruncateSync(this.#fd, this.#end);
    } finally {
      this.#closeFile();
      this.#marking?.close();
    }
  }

  async rewrite(contents: Omit<JournalContents, "term">): Promise<"stored" | "fenced"> {
    if (this.#over || !existsSync(this.#path)) return "fenced";
    const bytes = encodeFile({ ...contents, term: this.#term });
    try {
      // The new file may be shorter than the mark says.
      if (this.#marking) this.#setMark(0);
      // The folder is synced only once the old descriptor is closed, so that no append goes to that.
      await replaceFile(this.#path, bytes, { sync: "file" });
    } catch (error) {
      // A takeover removes the draft.
      if (existsSync(this.#path)) throw asStorageError(error, this.#dir);
      return "fenced";
    }
    this.#closeFile();
    this.#end = this.#allocated = bytes.length;
    if ((await this.#reopen()) === undefined) return "fenced";
    if (this.#marking) this.#marking.advance(this.#end);
    else this.#setMark(this.#end);
    return "stored";
  }

  #setMark(position: number): void {
    this.#marking?.close();
    this.#marking = this.#mark?.set({ generation: this.#generation, position, term: this.#term });
  }

  async #reopen(): Promise<number | undefined> {
    await syncFolder(this.#dir);
    // A rewrite that crossed a takeover has brought back a name that is no longer the latest.
    this.#over ||= (await latestGeneration(this.#dir)) !== this.#generation;
    try {
      // With O_DSYNC a write is also an fdatasync, in one trip to the thread pool.
      if (!this.#over) this.#fd = openSync(this.#path, constants.O_WRONLY | constants.O_DSYNC);
    } catch (error) {
      // A takeover has come since the look at the folder.
      if (codeOf(error) !== "ENOENT") throw error;
      this.#over = true;
    }
    return this.#fd;
  }

  async #append(entry: Uint8Array): Promise<"stored" | "fenced"> {
    const fd = this.#over ? undefined : (this.#fd ?? (await this.#reopen()));
    if (fd === undefined) return "fenced";
    const record = encodeRecord(entry, this.#end);
    const grows = this.#end + record.length > this.#allocated;
    const bytes = grows ? Buffer.concat([record], record.length + PREALLOCATED_BYTES) : record;
    let written = 0;
    try {
      // A short write of the zeros is no failure.
      while (written < record.length) {
        const rest = bytes.length - written;
        written += (await writeAt(fd, bytes, written, rest, this.#end + written)).bytesWritten;
      }
    } catch (error) {
      this.#allocated = this.#end;
      ftruncateSync(fd, this.#end);
      throw asStorageError(error, this.#dir);
    }
    this.#allocated = Math.max(this.#allocated, this.#end + written);
    this.#end += record.length;
    // Checked last: whoever takes over after this reads the entry.
    if (!existsSync(this.#path)) return "fenced";
    this.#marking?.advance(this.#end);
    return "stored";
  }

  #closeFile(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}

/** Turns the ways of having no room into StorageFull, and leaves other errors as they are. */
function asStorageError(error: unknown, place: string): unknown {
  const errno = (error as NodeJS.ErrnoException | undefined)?.errno;
  // Node 20 has no name for EDQUOT.
  const full = errno === -122 || ["ENOSPC", "EDQUOT", "EFBIG"].includes(codeOf(error) ?? "");
  return full ? new StorageFull(`no room on the disk that holds ${place}`) : error;
}
