/** Says how ranks have failed, in Slurm's words, and works out srun's exit code. */
import { constants } from "node:os";
import type { RankExit } from "../../client/step.ts";
import { append } from "../../protocol/collections.ts";
import { complain } from "../invocation.ts";
import { runsOf } from "./allocation.ts";

/** Ranks that fail within this time of each other share a line. */
const GATHER_MS = 100;

/** Slurm's ranks exit with the errno of a failed `execve`. */
const START_CODES: Readonly<Record<string, number>> = { "not-found": 2, "not-executable": 13 };

/** As the C library calls them. Slurm is silent about SIGPIPE. */
const SIGNAL_WORDS: Readonly<Record<string, string>> = {
  ...{ SIGHUP: "Hangup", SIGINT: "Interrupt", SIGQUIT: "Quit", SIGILL: "Illegal instruction" },
  ...{ SIGABRT: "Aborted", SIGBUS: "Bus error", SIGFPE: "Floating point exception" },
  ...{ SIGKILL: "Killed", SIGSEGV: "Segmentation fault", SIGTERM: "Terminated", SIGPIPE: "" },
  ...{ SIGUSR1: "User defined signal 1", SIGUSR2: "User defined signal 2", SIGALRM: "Alarm clock" },
};

export class Endings {
  /** The highest so far. */
  exitCode = 0;
  readonly #unsaid = new Map<string, number[]>();
  readonly #explained = new Set<string>();
  #timer: NodeJS.Timeout | undefined;

  note(node: string, { rank, reason, exitCode, message }: RankExit): void {
    const code = START_CODES[reason] ?? exitCode ?? 1;
    this.exitCode = Math.max(this.exitCode, code);
    if (code === 0) return;
    if (reason !== "exit" && reason !== "signal" && message && !this.#explained.has(message)) {
      this.#explained.add(message);
      complain("srun: error: ", message);
    }
    const [signal = ""] = Object.entries(constants.signals).find(([, n]) => n + 128 === code) ?? [];
    const words =
      reason === "signal" ? (SIGNAL_WORDS[signal] ?? message) : `Exited with exit code ${code}`;
    if (!words) return;
    append(this.#unsaid, `${node}\n${words}`, rank);
    this.#timer ??= setTimeout(() => this.say(), GATHER_MS);
  }

  say(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [key, ranks] of this.#unsaid) {
      const [node, words] = key.split("\n");
      complain(
        "srun: error: ",
        `${node}: task${ranks.length > 1 ? "s" : ""} ${rangesOf(ranks)}: ${words}`,
      );
    }
    this.#unsaid.clear();
  }
}

/** Like `0-2,5`. */
function rangesOf(ranks: readonly number[]): string {
  const sorted = ranks.toSorted((a, b) => a - b);
  let at = 0;
  const ranges = runsOf(sorted.map((rank, position) => rank - position)).map(([, length]) => {
    at += length;
    return length > 1 ? `${sorted[at - length]}-${sorted[at - 1]}` : sorted[at - 1];
  });
  return ranges.join();
}
