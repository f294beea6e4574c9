/** The way into a task's cgroups. */
export interface Entrance {
  /** A process that writes "0" to each of these is inside. */
  readonly fds: readonly number[];
  /** The memory limit is so low that the kernel may kill the process before it has a program. */
  readonly isTight: boolean;
  /** For a launcher that can run nothing in the child: what `fork` makes is born inside. */
  within(fork: () => number | undefined): number | undefined;
}

/** A process to start, in a session of its own, with no descriptor but these three. */
export interface Launch {
  /** An absolute path. */
  readonly program: string;
  readonly argv: readonly string[];
  readonly env: ReadonlyMap<string, string>;
  readonly cwd: string;
  readonly stdio: readonly [stdin: number, stdout: number, stderr: number];
  /** The path of the terminal that `stdio` is, to control its session. Needs posix_spawn. */
  readonly terminal?: string;
  readonly entrance?: Entrance | undefined;
}

export type Ending =
  | { readonly type: "exit"; readonly code: number }
  | { readonly type: "signal"; readonly signal: number }
  /** It never started. `code` is an errno name. */
  | { readonly type: "error"; readonly code: string }
  /** Something else in this process collected its status. */
  | { readonly type: "unknown" };

/**
 * Returns the pid, or undefined if it did not start. Either way `ended` is called once, later.
 * The child comes from the calling thread, and so has that thread's cgroups and credentials.
 * It does not keep this process alive.
 */
export type Launcher = (launch: Launch, ended: (ending: Ending) => void) => number | undefined;
