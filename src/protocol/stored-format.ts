/**
 * How anything that outlives a process is declared: a schema for each version, written apart from
 * the types in memory and on the wire, and one upgrade step between versions. See docs/formats.md.
 */
import * as z from "zod";

/** Stored data is damaged, or of a newer format. The message gives the place. */
export class StorageUnreadable extends Error {
  override readonly name = "StorageUnreadable";
}

export class NewerFormat extends StorageUnreadable {}

/** The one refusal, which formats that are laid out by hand share. */
export function checkVersion(place: string, found: unknown, newest: number): number {
  if (typeof found !== "number" || !Number.isInteger(found) || found < 1) {
    throw new StorageUnreadable(`${place} is damaged: it names no format`);
  }
  if (found <= newest) return found;
  throw new NewerFormat(
    `${place} has format ${found}, but this release reads up to ${newest}: upgrade allot`,
  );
}

/** Compiling a schema takes milliseconds, which only a long journal earns back. */
const READS_BEFORE_COMPILING = 256;

interface Version {
  schema: z.ZodType;
  reads: number;
  /** From the version before. */
  readonly upgrade: (earlier: never) => unknown;
}

export class StoredFormat<Value> {
  /** What messages call it, such as "the registry". */
  readonly name: string;
  /** The field that holds the version. Schemas leave it out. */
  readonly versionField: string;
  readonly versions: readonly Version[];

  private constructor(name: string, versionField: string, versions: readonly Version[]) {
    this.name = name;
    this.versionField = versionField;
    this.versions = versions;
  }

  /** Declares version 1. A schema only describes: it has no defaults and no transforms. */
  static of<Value>(name: string, schema: z.ZodType<Value, Value>, versionField = "version") {
    const first = { schema, reads: 0, upgrade: (value: unknown) => value };
    return new StoredFormat<Value>(name, versionField, [first]);
  }

  /** Declares the next version, which is then the one that is written. */
  next<Next>(schema: z.ZodType<Next, Next>, upgrade: (earlier: Value) => NoInfer<Next>) {
    const versions = [...this.versions, { schema, reads: 0, upgrade }];
    return new StoredFormat<Next>(this.name, this.versionField, versions);
  }

  get version(): number {
    return this.versions.length;
  }

  /** Adds the version. It checks nothing, as writes are the hot path: the tests check each one. */
  write(value: Value & object): object {
    return { [this.versionField]: this.version, ...value };
  }

  /** Call it before one read of so many records, which may earn back compiling as many reads do. */
  expect(records: number): void {
    const own = this.versions[this.version - 1] as Version;
    if (records >= READS_BEFORE_COMPILING)
      own.reads = Math.max(own.reads, READS_BEFORE_COMPILING - 1);
  }

  /** Checks what was stored by any release so far, and upgrades it. Throws `StorageUnreadable`. */
  read(stored: unknown, place = this.name): Value {
    const { [this.versionField]: version, ...value } = (stored ?? {}) as Record<string, unknown>;
    return this.readVersion(version, value, place);
  }

  /** As `read`, for a value whose version is kept outside it. */
  readVersion(version: unknown, value: unknown, place = this.name): Value {
    const found = checkVersion(place, version, this.version);
    const own = this.versions[found - 1] as Version;
    if (++own.reads === READS_BEFORE_COMPILING) own.schema = z.compile(own.schema);
    const jitless = own.reads < READS_BEFORE_COMPILING;
    const issue = own.schema.safeParse(value, { jitless }).error?.issues[0];
    if (issue !== undefined) {
      throw new StorageUnreadable(
        `${place} is damaged: ${[...issue.path, issue.message].join(": ")}`,
      );
    }
    // The value itself goes on, not the parser's copy, so that no field can be dropped on the way.
    const later = this.versions.slice(found);
    return later.reduce((earlier, { upgrade }) => upgrade(earlier as never), value) as Value;
  }
}

/** The type of a format's newest version. */
export type Stored<Format> = Format extends StoredFormat<infer Value> ? Value : never;
