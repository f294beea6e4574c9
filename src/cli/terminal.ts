/** The user's own terminal, while a task's terminal is shown on it. */
import { spawnSync } from "node:child_process";
import type { TerminalSize } from "../api/wire.ts";
import { setRawNotices } from "./display/streams.ts";

const DEFAULT_SIZE: TerminalSize = { rows: 24, columns: 80 };

/** Leaves the alternate screen, keeping the cursor's place; shows it; ends colours, mouse, paste. */
const RESET =
  "\x1b7\x1b[?1049l\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l";

function screen(): NodeJS.WriteStream | undefined {
  return [process.stdout, process.stderr].find((stream) => stream.isTTY);
}

export function terminalSize(): TerminalSize {
  const { rows, columns } = screen() ?? {};
  return rows && columns ? { rows, columns } : DEFAULT_SIZE;
}

/** What a program on the other terminal must know of this one. */
export function terminalVariables(): Record<string, string> {
  const { TERM, COLORTERM } = process.env;
  return { TERM: TERM || "xterm", ...(COLORTERM && { COLORTERM }) };
}

export class Terminal {
  #isRaw = false;
  #isReleased = false;

  constructor(onResize: (size: TerminalSize) => void) {
    screen()?.on("resize", () => onResize(terminalSize()));
    process.prependOnceListener("exit", () => this.release(false));
  }

  /** From here on every key, Ctrl-C too, is the task's. */
  take(): void {
    if (this.#isRaw || this.#isReleased || !process.stdin.isTTY) return;
    process.stdin.setRawMode(true);
    this.#isRaw = true;
    // Node's raw mode still turns LF into CR LF, which would misplace a full-screen program's text.
    spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
    setRawNotices(true);
  }

  /** A program that did not end by itself may have left the screen in a mode of its own. */
  release(hasTidied: boolean): void {
    this.#isReleased = true;
    if (!this.#isRaw) return;
    this.#isRaw = false;
    setRawNotices(false);
    if (!hasTidied && process.stdout.isTTY) process.stdout.write(RESET);
    // This fails if the terminal has been closed, and then nobody minds.
    process.stdin.on("error", () => {}).setRawMode(false);
  }
}
