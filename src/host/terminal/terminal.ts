/** A pseudo-terminal, whose screen goes to the task's stdout log. */
import {
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  openSync,
  readSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import type { SocketConstructorOpts } from "node:net";
import { ReadStream } from "node:tty";
import { PRIVATE_FILE } from "../folder/layout.ts";
import type { Launch } from "../launch/launcher.ts";
import type { User } from "../launch/users.ts";
import { orUndefined } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import type { Channel, Size } from "./channel.ts";

const { O_RDWR, O_NOCTTY, O_NONBLOCK } = constants;

const TIOCSWINSZ = process.arch === "ppc64" ? 0x8008_7467 : 0x5414;
const MAX_SIDE = 0xffff;
const CTRL_D = 0x04;
const LINE_ENDS = [0x0a, 0x0d, CTRL_D];
/** Far more than a terminal buffers, in case something outside the task still writes to it. */
const MAX_LAST_BYTES = 2 ** 20;

const scratch = Buffer.alloc(64 * 1024);

export function openTerminal(size: Size, user: User, libc: Libc): Channel {
  const master = openSync("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  try {
    return new Terminal(master, size, user, libc);
  } catch (error) {
    closeSync(master);
    throw error;
  }
}

class Terminal implements Channel {
  readonly #libc: Libc;
  readonly #master: number;
  readonly #path: string;
  /** While we hold this open, the master never reports an end, at which libuv may drop output. */
  readonly #slave: number;
  readonly #screen: ReadStream;
  #log: number | undefined;
  #isMidLine = false;
  #closed = false;

  constructor(master: number, size: Size, user: User, libc: Libc) {
    this.#libc = libc;
    this.#master = master;
    if (libc.unlockTerminal(master) !== 0 || libc.nameTerminal(master, scratch, 256) !== 0) {
      throw new Error(`cannot open a terminal (errno ${libc.errno()})`);
    }
    this.#path = scratch.toString("utf8", 0, scratch.indexOf(0));
    this.#slave = openSync(this.#path, O_RDWR | O_NOCTTY);
    // By default, anyone could print to it with `write`.
    fchmodSync(this.#slave, PRIVATE_FILE);
    if (user.other) fchownSync(this.#slave, user.other.uid, -1);
    this.resize(size);
    const onread = { buffer: scratch, callback: (length: number) => this.#keep(length) };
    this.#screen = new ReadStream(master, { onread } as SocketConstructorOpts);
    this.#screen.on("error", () => this.close());
    this.#screen.resume().unref();
  }

  connect(launch: Launch): Launch {
    const log = this.#libc.duplicate(launch.stdio[1]);
    if (log < 0) throw new Error(`cannot keep a terminal's output (errno ${this.#libc.errno()})`);
    this.#log = log;
    return { ...launch, stdio: [this.#slave, this.#slave, this.#slave], terminal: this.#path };
  }

  write(bytes: Uint8Array): number {
    const taken = (!this.#closed && orUndefined(() => writeSync(this.#master, bytes))) || 0;
    if (taken > 0) this.#isMidLine = !LINE_ENDS.includes(bytes[taken - 1] as number);
    return taken;
  }

  /** Within a line, the first Ctrl-D only sends that line. */
  end(): boolean {
    const press = (): boolean => this.write(Uint8Array.of(CTRL_D)) === 1;
    return (!this.#isMidLine || press()) && press();
  }

  resize({ rows, columns }: Size): void {
    if (this.#closed) return;
    const size = Uint16Array.of(Math.min(rows, MAX_SIDE), Math.min(columns, MAX_SIDE), 0, 0);
    this.#libc.ioctl(this.#master, TIOCSWINSZ, size);
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    for (let bytes = 0; !this.#screen.destroyed && bytes < MAX_LAST_BYTES; ) {
      const length = orUndefined(() => readSync(this.#master, scratch));
      if (!length) break;
      this.#keep(length);
      bytes += length;
    }
    this.#screen.destroy();
    closeSync(this.#slave);
    if (this.#log !== undefined) closeSync(this.#log);
  }

  /** On a full disk the output is lost, and the session goes on. */
  #keep(length: number): boolean {
    const log = this.#log;
    if (log !== undefined) orUndefined(() => writeFileSync(log, scratch.subarray(0, length)));
    return true;
  }
}
