/** The pipes, terminal and socket between one rank of a step and its client. */
import { closeSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import type { Rank, StepStream } from "../../protocol/steps.ts";
import type { Interior } from "../executor/interior.ts";
import type { Launch } from "../launch/launcher.ts";
import { closeAll } from "../launch/prepare.ts";
import { orUndefined } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import type { Channel } from "../terminal/channel.ts";
import { TaskInput } from "../terminal/input.ts";
import { Tap } from "../terminal/tap.ts";

const AF_UNIX = 1;
const SOCK_STREAM = 1;
const SOCK_CLOEXEC = 0x8_0000;

/** It is the executor that notices a step's silent client. */
const NO_LIMITS = { silenceMs: Infinity, hangUpGraceMs: Infinity };

export class Wiring {
  readonly inputs: { stdin?: TaskInput; socket?: TaskInput } = {};
  readonly #interior: Interior;
  readonly #emit: (stream: StepStream, bytes: Uint8Array) => void;
  readonly #taps: Tap[] = [];
  /** The rank's own ends, until it has them. */
  readonly #theirs: number[] = [];
  #socket: number | undefined;

  constructor(interior: Interior, emit: (stream: StepStream, bytes: Uint8Array) => void) {
    this.#interior = interior;
    this.#emit = emit;
  }

  /** `isUp` says whether the rank's own program has started. */
  openInput(stdin: NonNullable<Rank["stdin"]>, isUp: () => boolean): void {
    const channel = this.#interior.openChannel(stdin, (bytes) => this.#emit("stdout", bytes));
    // Until runc has taken over the terminal, it would echo what is typed a second time.
    this.inputs.stdin = new TaskInput(channel, () => !stdin.terminal || isUp(), NO_LIMITS);
  }

  /** Returns the end for the rank. */
  openOutput(stream: "stdout" | "stderr"): number {
    const [ours, theirs] = this.#interior.openOutput();
    this.#tap(stream, ours, theirs);
    return theirs;
  }

  openSocket(libc: Libc): void {
    const fds = new Int32Array(new ArrayBuffer(8));
    if (libc.socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) !== 0) {
      throw new Error(`cannot make a socket (errno ${libc.errno()})`);
    }
    const [ours = -1, theirs = -1] = fds;
    const tap = this.#tap("socket", ours, theirs);
    this.#socket = theirs;
    const channel: Channel = {
      connect: (launch) => launch,
      write: (bytes) => (tap.isOpen && orUndefined(() => writeSync(ours, bytes))) || 0,
      end() {
        tap.close();
        return true;
      },
      resize() {},
      close() {},
    };
    this.inputs.socket = new TaskInput(channel, () => true, NO_LIMITS);
  }

  connect(launch: Launch): Launch {
    const connected = this.inputs.stdin?.channel.connect(launch) ?? launch;
    return { ...connected, socket: this.#socket };
  }

  /** The rank has its ends, or never will. */
  handedOver(): void {
    closeAll(this.#theirs.splice(0));
  }

  setPaused(isPaused: boolean): void {
    for (const tap of this.#taps) tap.setPaused(isPaused);
    this.inputs.stdin?.channel.setPaused?.(isPaused);
  }

  /** Passes on all that the rank has written. */
  close(): void {
    this.inputs.stdin?.channel.close();
    for (const tap of this.#taps) tap.close();
  }

  #tap(stream: StepStream, fd: number, theirs: number): Tap {
    this.#theirs.push(theirs);
    try {
      const tap = new Tap(
        fd,
        (options) => new Socket({ ...options, fd, readable: true, writable: false }),
        (bytes) => this.#emit(stream, bytes),
      );
      this.#taps.push(tap);
      return tap;
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }
}
