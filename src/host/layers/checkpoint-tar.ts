/** tar runs as the task's user, so no link in a folder lets it read or write more than the task can. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { DEFAULT_PATH } from "../launch/command.ts";
import type { User } from "../launch/users.ts";

export const MAX_CHECKPOINT_BYTES = 64 * 2 ** 30;

export interface Tar {
  readonly child: ChildProcessWithoutNullStreams;
  /** Rejects with what it said, unless it succeeds. */
  readonly done: Promise<void>;
}

export function runTar(args: string[], cwd: string, user: User, signal: AbortSignal): Tar {
  return runAs(user, ["tar", "--numeric-owner", "-f", "-", ...args], cwd, signal);
}

export function runAs(
  { other }: User,
  [program = "", ...args]: string[],
  cwd: string,
  signal: AbortSignal,
): Tar {
  const options = { cwd, signal, env: { PATH: DEFAULT_PATH }, uid: other?.uid, gid: other?.gid };
  const child = spawn(program, args, {
    ...options,
    // Its user may have stopped it.
    killSignal: "SIGKILL",
  });
  let said = "";
  child.stderr.on("data", (text) => {
    said = `${said}${text}`.slice(0, 500);
  });
  const done = new Promise<void>((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (code) =>
      code === 0 ? resolve() : reject(new Error(said.trim() || "tar was killed")),
    );
  });
  done.catch(() => {});
  return { child, done };
}

/**
 * Ends well only if tar did, so that a part is never stored as the whole. `output` must be a copy:
 * Node throws away what a child has written if nobody is reading when it exits.
 */
export async function* outputOf(
  output: AsyncIterable<Uint8Array>,
  done: Promise<void>,
): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of output) {
    bytes += chunk.length;
    if (bytes > MAX_CHECKPOINT_BYTES)
      throw new Error(`it is over ${MAX_CHECKPOINT_BYTES / 2 ** 30} GiB`);
    yield chunk;
  }
  await done;
}
