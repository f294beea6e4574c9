import type { Limit } from "./limits.ts";
import type { Credentials } from "./users.ts";

/** The way into a task's cgroups. */
export interface Entrance {
  /** A process that writes "0" to each of these is inside. */
  readonly fds: readonly number[];
  /** The memory limit is so low that the kernel may kill the process before it has a program. */
  readonly isTight: boolean;
  /** For a launcher that can run nothing in the child: what `fork` makes is born inside. */
  within(fork: () => number | undefined): number | undefined;
}

/** Absolute paths, to open in place of the descriptors for these streams. Folders are made. */
export interface OutputFiles {
  readonly stdout: string | undefined;
  readonly stderr: string | undefined;
  readonly append: boolean;
  /** For a process that stays root's: whose permissions open them. */
  readonly opener?: Credentials | undefined;
}

/** A process to start, in a session of its own, with no descriptor but those given. */
export interface Launch {
  /** An absolute path. */
  readonly program: string;
  readonly argv: readonly string[];
  readonly env: ReadonlyMap<string, string>;
  readonly cwd: string;
  readonly stdio: readonly [stdin: number, stdout: number, stderr: number];
  /** A fourth descriptor. Needs the fast launcher. */
  readonly socket?: number | undefined;
  readonly files?: OutputFiles | undefined;
  /** Without them, the executor's own. The umask holds for `files` too. */
  readonly umask?: number | undefined;
  readonly limits?: readonly Limit[] | undefined;
  /** The path of the terminal that `stdio` is, to control its session. Needs the fast launcher. */
  readonly terminal?: string;
  readonly entrance?: Entrance | undefined;
  /** Without them, the executor's own. */
  readonly credentials?: Credentials | undefined;
}

/** What a process could not enter or open. */
export type Step = "cwd" | "stdout" | "stderr";

export type Ending =
  | { readonly type: "exit"; readonly code: number }
  | { readonly type: "signal"; readonly signal: number }
  /** It never started. `code` is an errno name; ENOEXEC may also be a script's own exit with 126. */
  | { readonly type: "error"; readonly code: string; readonly at?: Step | undefined }
  /** Something else in this process collected its status. */
  | { readonly type: "unknown" };

export interface Launcher {
  /**
   * Returns the pid, or undefined if there is no process. Either way `ended` is called once, later.
   * The child does not keep this process alive.
   */
  (launch: Launch, ended: (ending: Ending) => void): number | undefined;
  /** Returns once every child is in its cgroups and its session, where a search will find it. */
  settle?(): void;
}

/** A child gets going as soon as it has a processor. Only one that was killed first never does. */
const MAX_WAIT_MS = 2000;
const POLL_MS = 0.05;
const never = new Int32Array(new SharedArrayBuffer(4));

/** Blocks this thread, for the moment that a new process needs. */
export function waitForChild(isReady: () => boolean): void {
  const untilMs = performance.now() + MAX_WAIT_MS;
  while (!isReady() && performance.now() < untilMs) Atomics.wait(never, 0, 0, POLL_MS);
}
