/** A pseudo-terminal, whose screen goes to the task's stdout log, or to a step's client. */
import {
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  openSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { ReadStream } from "node:tty";
import { PRIVATE_FILE } from "../folder/layout.ts";
import type { Launch } from "../launch/launcher.ts";
import type { User } from "../launch/users.ts";
import { orUndefined, succeeds } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import type { Channel, Size } from "./channel.ts";
import { type Sink, Tap } from "./tap.ts";

const { O_RDWR, O_NOCTTY, O_NONBLOCK } = constants;

const TIOCSWINSZ = process.arch === "ppc64" ? 0x8008_7467 : 0x5414;
const MAX_SIDE = 0xffff;
const CTRL_D = 0x04;
const LINE_ENDS = [0x0a, 0x0d, CTRL_D];
const MAX_PATH_BYTES = 256;
/** How far a task may print ahead of its client's screen. */
const MAX_UNSHOWN_BYTES = 256 << 10;

export function openTerminal(size: Size, user: User, libc: Libc, sink?: Sink): Channel {
  const master = openSync("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  try {
    return new Terminal(master, size, user, libc, sink);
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
  readonly #screen: Tap;
  readonly #hasLog: boolean;
  #log: number | undefined;
  #keptBytes = 0;
  #shownBytes = Infinity;
  #isMidLine = false;
  #closed = false;

  constructor(master: number, size: Size, user: User, libc: Libc, sink: Sink | undefined) {
    const name = Buffer.alloc(MAX_PATH_BYTES);
    this.#hasLog = sink === undefined;
    this.#libc = libc;
    this.#master = master;
    if (libc.unlockTerminal(master) !== 0 || libc.nameTerminal(master, name, name.length) !== 0) {
      throw new Error(`cannot open a terminal (errno ${libc.errno()})`);
    }
    this.#path = name.toString("utf8", 0, name.indexOf(0));
    this.#slave = openSync(this.#path, O_RDWR | O_NOCTTY);
    // By default, anyone could print to it with `write`.
    fchmodSync(this.#slave, PRIVATE_FILE);
    if (user.other) fchownSync(this.#slave, user.other.uid, -1);
    this.resize(size);
    const take = sink ?? ((bytes) => this.#keep(bytes));
    this.#screen = new Tap(master, (options) => new ReadStream(master, options), take);
  }

  connect(launch: Launch): Launch {
    const log = this.#hasLog ? this.#libc.duplicate(launch.stdio[1]) : undefined;
    if (log === -1)
      throw new Error(`cannot keep a terminal's output (errno ${this.#libc.errno()})`);
    this.#log = log;
    return { ...launch, stdio: [this.#slave, this.#slave, this.#slave], terminal: this.#path };
  }

  write(bytes: Uint8Array): number {
    const taken = (this.#screen.isOpen && orUndefined(() => writeSync(this.#master, bytes))) || 0;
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

  setPaused(isPaused: boolean): void {
    this.#screen.setPaused(isPaused);
  }

  pace(shownBytes = Infinity): void {
    if (!this.#hasLog) return;
    this.#shownBytes = shownBytes;
    this.setPaused(this.#keptBytes - shownBytes > MAX_UNSHOWN_BYTES);
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#screen.close();
    closeSync(this.#slave);
    if (this.#log !== undefined) closeSync(this.#log);
  }

  /** On a full disk the output is lost, and the session goes on. */
  #keep(bytes: Uint8Array): void {
    const log = this.#log;
    if (log === undefined || !succeeds(() => writeFileSync(log, bytes))) return;
    this.#keptBytes += bytes.length;
    this.pace(this.#shownBytes);
  }
}
