/** Where each rank's output goes and its input comes from, by `--output`, `--error` and `--input`. */
import {
  appendFileSync,
  closeSync,
  constants,
  createReadStream,
  mkdirSync,
  openSync,
} from "node:fs";
import { dirname, resolve } from "node:path";
import { RankLines } from "../../cli/display/rank-lines.ts";
import { write } from "../../cli/display/streams.ts";
import { hasStdin } from "../../cli/step-stdin.ts";
import { ensure } from "../../protocol/collections.ts";
import { fillPattern, hasPattern, NO_INDEX } from "../../protocol/slurm-paths.ts";
import type { StepFacts } from "./variables.ts";

const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC } = constants;

const STREAMS = ["stdout", "stderr"] as const;
type Stream = (typeof STREAMS)[number];

/** srun's own stream, or a file that it has open. */
type Target = NodeJS.WriteStream | number;

interface Outlet {
  readonly target: Target;
  /** None where one rank has the target to itself. */
  readonly lines: RankLines | undefined;
}

export class StepStreams {
  /** By rank: the files that it opens itself, on its agent. */
  readonly agentFiles = new Map<number, { stdout?: string; stderr?: string }>();
  /** The ranks that read srun's stdin, and those that read each file. */
  readonly stdinReaders: number[] = [];
  readonly fileReaders = new Map<string, number[]>();
  readonly #outlets = { stdout: new Map<number, Outlet>(), stderr: new Map<number, Outlet>() };
  readonly #files = new Map<string, number>();
  readonly #facts: StepFacts;
  readonly #cwd: string;
  readonly #size: number;

  constructor(facts: StepFacts, cwd: string) {
    this.#facts = facts;
    this.#cwd = cwd;
    this.#size = facts.layout.reduce((all, { ranks }) => all + ranks.length, 0);
    const isStdinOpen = hasStdin();
    for (const [nodeId, { ranks }] of facts.layout.entries()) {
      for (const rank of ranks) {
        for (const stream of STREAMS) this.#planOutput(rank, nodeId, stream);
        this.#planInput(rank, nodeId, isStdinOpen);
      }
    }
  }

  takesInput(rank: number): boolean {
    return [this.stdinReaders, ...this.fileReaders.values()].some((ranks) => ranks.includes(rank));
  }

  /** Throws at once if it cannot be read. */
  openInput(path: string) {
    return createReadStream(path, { fd: openSync(path, "r") });
  }

  /** Without bytes, the rank has ended. False if the reader of srun's own stream has gone. */
  async print(rank: number, stream: Stream, bytes?: Uint8Array): Promise<boolean> {
    const { target, lines } = this.#outlets[stream].get(rank) ?? {};
    const ready = bytes ? (lines?.take(bytes) ?? bytes) : lines?.flush();
    if (target === undefined || !ready?.length) return true;
    if (typeof target !== "number") return write(target, ready);
    appendFileSync(target, ready);
    return true;
  }

  close(): void {
    for (const fd of this.#files.values()) closeSync(fd);
  }

  #planOutput(rank: number, nodeId: number, stream: Stream): void {
    const { output, error, labels, isUnbuffered, hasTerminal } = this.#facts.options;
    const mode = hasTerminal ? "0" : stream === "stdout" ? output : error;
    const isOwn = isFile(mode) && hasPattern(mode, "t");
    const path = isFile(mode) ? this.#pathOf(mode, rank, nodeId) : undefined;
    // A rank that writes its own file goes on doing so whatever becomes of srun.
    if ((path === undefined && !includes(mode, rank)) || (isOwn && !labels)) {
      this.agentFiles.set(rank, { ...this.agentFiles.get(rank), [stream]: path ?? "/dev/null" });
      return;
    }
    const label =
      labels && !hasTerminal ? `${`${rank}`.padStart(`${this.#size - 1}`.length)}: ` : "";
    const isShared = this.#size > 1 && !isUnbuffered && !hasTerminal;
    this.#outlets[stream].set(rank, {
      target:
        path === undefined ? process[stream] : ensure(this.#files, path, () => this.#open(path)),
      lines: label || isShared ? new RankLines(label) : undefined,
    });
  }

  #planInput(rank: number, nodeId: number, isStdinOpen: boolean): void {
    const { input, hasTerminal } = this.#facts.options;
    if (hasTerminal) {
      if (rank === 0) this.stdinReaders.push(rank);
    } else if (isFile(input)) {
      ensure(this.fileReaders, this.#pathOf(input, rank, nodeId), () => []).push(rank);
    } else if (isStdinOpen && includes(input, rank)) {
      this.stdinReaders.push(rank);
    }
  }

  #open(path: string): number {
    try {
      mkdirSync(dirname(path), { recursive: true });
      const flags = O_WRONLY | O_CREAT | O_APPEND | (this.#facts.options.appends ? 0 : O_TRUNC);
      return openSync(path, flags, 0o666);
    } catch (error) {
      throw new Error(`Could not open output file ${path}: ${(error as Error).message}`);
    }
  }

  #pathOf(pattern: string, rank: number, nodeId: number): string {
    const { allocation, layout, number } = this.#facts;
    const { job, variables } = allocation;
    const id = variables.SLURM_JOB_ID ?? job.id;
    const numbers = {
      ...{ A: job.id, a: variables.SLURM_ARRAY_TASK_ID ?? NO_INDEX, j: id, J: `${id}.${number}` },
      ...{ s: `${number}`, n: `${nodeId}`, t: `${rank}` },
    };
    const node = layout[nodeId]?.node.name.replace(/\..*/, "") ?? "";
    return resolve(this.#cwd, fillPattern(pattern, numbers, { N: node, u: job.user, x: job.name }));
  }
}

function isFile(mode: string): boolean {
  return !/^(all|none|\d+)$/i.test(mode);
}

/** `mode` is `all`, `none` or a rank. */
function includes(mode: string, rank: number): boolean {
  return mode.toLowerCase() === "all" || Number(mode) === rank;
}
