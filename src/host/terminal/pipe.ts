import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, constants, fchownSync, openSync, unlinkSync, writeSync } from "node:fs";
import { DEFAULT_PATH } from "../launch/command.ts";
import type { User } from "../launch/users.ts";
import { orUndefined } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import type { Channel } from "./channel.ts";

const { O_RDONLY, O_WRONLY, O_RDWR, O_NONBLOCK } = constants;

type Ends = [reader: number, writer: number];
/** The end that the executor keeps. */
type Ours = "reader" | "writer";

/** `scratch` is a folder that only the executor can enter. */
export function makePipe(ours: Ours, user: User, libc: Libc | undefined, scratch: string): Ends {
  const ends = libc ? unnamedPipe(ours, libc) : namedPipe(ours, `${scratch}/${randomUUID()}.pipe`);
  // Owning it lets the task open /dev/stdin or /dev/stdout.
  if (user.other) fchownSync(ends[0], user.other.uid, user.other.gid);
  return ends;
}

export function openPipe(user: User, libc: Libc | undefined, scratch: string): Channel {
  const [reader, writer] = makePipe("writer", user, libc, scratch);
  const open = new Set([reader, writer]);
  const close = (fd: number): void => {
    if (open.delete(fd)) closeSync(fd);
  };
  return {
    connect: (launch) => ({ ...launch, stdio: [reader, launch.stdio[1], launch.stdio[2]] }),
    // Our copy of the reading end stays open, so a task that has closed its own just looks full.
    write: (bytes) => (open.has(writer) && orUndefined(() => writeSync(writer, bytes))) || 0,
    end() {
      close(writer);
      return true;
    },
    resize() {},
    close() {
      close(writer);
      close(reader);
    },
  };
}

/** Opened anew, so that only our end is non-blocking. `path` must be held open at both ends. */
function openEnds(ours: Ours, path: string): Ends {
  const writer = openSync(path, O_WRONLY | (ours === "writer" ? O_NONBLOCK : 0));
  try {
    return [openSync(path, O_RDONLY | (ours === "reader" ? O_NONBLOCK : 0)), writer];
  } catch (error) {
    closeSync(writer);
    throw error;
  }
}

function unnamedPipe(ours: Ours, libc: Libc): Ends {
  const fds = new Int32Array(new ArrayBuffer(8));
  if (libc.pipe(fds) !== 0) throw new Error(`cannot make a pipe (errno ${libc.errno()})`);
  try {
    return openEnds(ours, `/proc/self/fd/${fds[0]}`);
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

/** Node has no call that makes a pipe. */
function namedPipe(ours: Ours, path: string): Ends {
  execFileSync("mkfifo", ["-m", "600", path], { env: { PATH: DEFAULT_PATH }, stdio: "ignore" });
  const held = openSync(path, O_RDWR);
  try {
    return openEnds(ours, path);
  } finally {
    closeSync(held);
    unlinkSync(path);
  }
}
