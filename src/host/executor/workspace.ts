/**
 * The sandbox, TMPDIR and kept output of one user's tasks, one after another. What a task leaves empty is
 * renamed for the next, which is far cheaper than making it anew, and leaves nothing behind.
 */
import { randomUUID } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  fchownSync,
  fstatSync,
  futimesSync,
  openSync,
  renameSync,
  rmdirSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { codeOf } from "../../protocol/errors.ts";
import type { ProcessSpec, ProcessUsage } from "../../protocol/process.ts";
import { messageOf } from "../../runtime/log.ts";
import { placeSent } from "../files/place.ts";
import { type Layout, logPath, PRIVATE_FILE, STREAMS, type Stream } from "../folder/layout.ts";
import type { User } from "../launch/users.ts";
import { CannotStart, orUndefined, succeeds } from "../system/errors.ts";
import { isUntouched, makeUntouched, type TemporaryFolders } from "./temporary.ts";

const { O_WRONLY, O_CREAT, O_APPEND } = constants;

const SCRIPT = ".allot-script";

interface Log {
  readonly fd: number;
  path: string;
}

export class Workspace {
  readonly user: User;
  readonly #layout: Layout;
  readonly #temporary: TemporaryFolders;
  readonly #logs: { [stream in Stream]?: Log | undefined } = {};
  #sandbox: string | undefined;
  /** The sandbox of a kept slot, which is only lent to it. */
  #kept: string | undefined;
  #tmpDir: string | undefined;
  #hasScript = false;

  constructor(layout: Layout, temporary: TemporaryFolders, user: User) {
    this.#temporary = temporary;
    this.#layout = layout;
    this.user = user;
  }

  get sandbox(): string {
    if (this.#kept !== undefined) return this.#kept;
    if (this.#sandbox === undefined) throw new Error("the workspace has no task");
    return this.#sandbox;
  }

  /** A container has its own /tmp instead. */
  get tmpDir(): string | undefined {
    return this.#tmpDir;
  }

  logOf(stream: Stream): number {
    const log = this.#logs[stream];
    if (log === undefined) throw new Error(`the workspace keeps no ${stream}`);
    return log.fd;
  }

  begin(name: string, spec: ProcessSpec): void {
    this.#kept = spec.prepared?.sandbox;
    if (this.#kept === undefined) this.#takeSandbox(`${this.#layout.sandboxes}/${name}`);
    if (spec.prepared?.sent) placeSent(spec.prepared.sent, this.sandbox);
    if (spec.image === undefined) this.#tmpDir ??= this.#temporary.make(this.user);
    else this.#dropTmpDir();
    try {
      for (const stream of STREAMS) {
        if (spec[stream] === undefined) this.#takeLog(stream, logPath(this.#layout, name, stream));
        else this.#dropLog(stream);
      }
    } catch (error) {
      const message = `the agent cannot keep the output: ${messageOf(error)}`;
      throw new CannotStart("no-output", message, codeOf(error));
    }
  }

  /** Call it as the task's user. Returns the script's path. */
  writeScript(script: Uint8Array): string {
    const path = `${this.sandbox}/${SCRIPT}`;
    this.#hasScript = true;
    writeFileSync(path, script, { mode: 0o700, flag: "wx" });
    return path;
  }

  /** Lets go of whatever the task has used. */
  end(): Pick<ProcessUsage, "stdoutBytes" | "stderrBytes"> {
    const sandbox = this.#sandbox;
    if (this.#hasScript) orUndefined(() => unlinkSync(`${this.sandbox}/${SCRIPT}`));
    this.#hasScript = false;
    this.#kept = undefined;
    if (sandbox !== undefined) {
      if (!isUntouched(sandbox)) this.#dropSandbox();
    }
    this.#tmpDir &&= this.#temporary.end(this.#tmpDir);
    return { stdoutBytes: this.#endLog("stdout"), stderrBytes: this.#endLog("stderr") };
  }

  /** After `end`, removes what was kept for a next task. */
  discard(): void {
    this.#dropTmpDir();
    this.#dropSandbox();
    for (const stream of STREAMS) this.#dropLog(stream);
  }

  /** Leaves the files to a task that is still running. */
  abandon(): void {
    for (const stream of STREAMS) this.#closeLog(stream);
  }

  #takeSandbox(path: string): void {
    const spare = this.#sandbox;
    if (spare === undefined || !tryRename(spare, path)) {
      this.#dropSandbox();
      makeSandbox(path, this.user);
    }
    this.#sandbox = path;
  }

  /** It stays if it is not empty. */
  #dropSandbox(): void {
    const sandbox = this.#sandbox;
    this.#sandbox = undefined;
    if (sandbox === undefined || succeeds(() => rmdirSync(sandbox))) return;
    // The collector counts age from here.
    orUndefined(() => utimesSync(sandbox, new Date(), new Date()));
  }

  #dropTmpDir(): void {
    if (this.#tmpDir !== undefined) this.#temporary.discard(this.#tmpDir);
    this.#tmpDir = undefined;
  }

  #takeLog(stream: Stream, path: string): void {
    const spare = this.#logs[stream];
    if (spare && tryRename(spare.path, path)) {
      spare.path = path;
      return;
    }
    this.#closeLog(stream);
    if (existsSync(path)) unlinkSync(path);
    const fd = openSync(path, O_WRONLY | O_CREAT | O_APPEND, PRIVATE_FILE);
    this.#logs[stream] = { fd, path };
    // Its folder keeps everyone out; owning it lets the task open /dev/stdout.
    if (this.user.other) fchownSync(fd, this.user.other.uid, this.user.other.gid);
  }

  #endLog(stream: Stream): number {
    const log = this.#logs[stream];
    const size = log ? fstatSync(log.fd).size : 0;
    if (log && size > 0) {
      orUndefined(() => futimesSync(log.fd, new Date(), new Date()));
      this.#closeLog(stream);
    }
    return size;
  }

  #dropLog(stream: Stream): void {
    const log = this.#logs[stream];
    if (log) orUndefined(() => unlinkSync(log.path));
    this.#closeLog(stream);
  }

  #closeLog(stream: Stream): void {
    const log = this.#logs[stream];
    this.#logs[stream] = undefined;
    if (log) closeSync(log.fd);
  }
}

/** The collector may have taken a spare. */
function tryRename(from: string, to: string): boolean {
  return succeeds(() => renameSync(from, to));
}

function makeSandbox(path: string, user: User): void {
  try {
    makeUntouched(path, user);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    // An earlier task had this id. Its files may be another user's, so they make way.
    renameSync(path, `${path}+${randomUUID()}`);
    makeUntouched(path, user);
  }
}
