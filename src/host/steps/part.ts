/** The ranks that one step has in one task. */
import { constants } from "node:os";
import type { ProcessExit } from "../../protocol/process.ts";
import type { Part } from "../../protocol/steps.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { Interior } from "../executor/interior.ts";
import { exitOf } from "../launch/start.ts";
import { sendSignal } from "../system/processes.ts";
import type { TaskInput } from "../terminal/input.ts";
import { StepEvents } from "./events.ts";
import { membersOf, RankProcess } from "./rank.ts";

/** Waiting for a task or a rank to be up starts at 1 ms, and slows down to this. */
const MAX_POLL_MS = 50;
/** A kill is repeated this often, for what was forked meanwhile. */
const KILL_MS = 250;
/** After so many kills, runc has had its time to pass on the last output. */
const KILLS_BEFORE_RUNTIME = 8;

type Signal = NodeJS.Signals;

export class HostedPart {
  readonly events = new StepEvents((isPaused) => {
    for (const rank of this.#ranks.values()) rank.wiring.setPaused(isPaused);
  });
  readonly #part: Part;
  readonly #ranks = new Map<number, RankProcess>();
  readonly #ended: () => void;
  /** They wait until every rank is up. */
  readonly #signals = new Set<Signal>();
  #interior: Interior | undefined;
  #running: number;
  #isStopped = false;
  /** For whichever comes next: the start, waiting signals, or another kill. */
  #timer: NodeJS.Timeout | undefined;

  /** `enter` gives nothing while the task is being prepared, or is frozen. */
  constructor(part: Part, enter: () => Interior | undefined, ended: () => void) {
    this.#part = part;
    this.#ended = ended;
    this.#running = part.ranks.length;
    this.#start(enter, 0);
  }

  /** Undefined until the rank has started, and if it takes none. */
  inputOf(rank: number, stream: "stdin" | "socket"): TaskInput | undefined {
    return this.#ranks.get(rank)?.wiring.inputs[stream];
  }

  signal(signal: Signal): void {
    if (signal === "SIGKILL" || this.#running === 0) return this.stop("SIGKILL");
    if (this.#signals.add(signal).size === 1 && this.#interior) this.#deliver(0);
  }

  stop(signal: "SIGTERM" | "SIGKILL"): void {
    if (this.#running === 0) return;
    this.#isStopped = true;
    if (this.#interior === undefined) {
      const exit = exitOf({ type: "signal", signal: constants.signals[signal] });
      for (const { rank } of this.#part.ranks) this.#exited(rank, exit);
    } else if (signal === "SIGKILL") {
      this.#kill(0);
    } else {
      this.signal(signal);
      this.hangUp();
    }
  }

  /** Goes with SIGTERM, which a shell at its prompt ignores. */
  hangUp(): void {
    if ([...this.#ranks.values()].some((rank) => rank.hasTerminal)) this.signal("SIGHUP");
  }

  /** Leaves its processes to their task. */
  close(): void {
    clearTimeout(this.#timer);
    for (const rank of this.#ranks.values()) rank.wiring.close();
  }

  #start(enter: () => Interior | undefined, polls: number): void {
    const interior = enter();
    if (interior === undefined) {
      return this.#later(backOffMs(polls, 1, MAX_POLL_MS), () => this.#start(enter, polls + 1));
    }
    this.#interior = interior;
    for (const spec of this.#part.ranks) {
      const { rank } = spec;
      const process = new RankProcess(interior, this.#part, spec, {
        output: (stream, bytes) =>
          this.events.push({ type: "output", rank, stream, bytes: Buffer.from(bytes) }),
        exited: (exit) => this.#exited(rank, exit),
      });
      this.#ranks.set(rank, process);
    }
    if (this.#signals.size > 0) this.#deliver(0);
  }

  #deliver(polls: number): void {
    if ([...this.#ranks.values()].some((rank) => !rank.hasExited && rank.leader === undefined)) {
      return this.#later(backOffMs(polls, 1, MAX_POLL_MS), () => this.#deliver(polls + 1));
    }
    for (const signal of this.#signals) this.#send(signal);
    this.#signals.clear();
  }

  #kill(kills: number): void {
    this.#send("SIGKILL");
    if (kills >= KILLS_BEFORE_RUNTIME) for (const rank of this.#ranks.values()) rank.killRuntime();
    this.#later(KILL_MS, () => this.#kill(kills + 1));
  }

  #send(signal: Signal): void {
    const sessions = new Set([...this.#ranks.values()].flatMap(({ leader }) => leader ?? []));
    for (const pid of membersOf(this.#interior?.pids() ?? [], sessions)) sendSignal(pid, signal);
  }

  #exited(rank: number, { reason, exitCode, message }: ProcessExit): void {
    const exit = { reason, exitCode: exitCode ?? null, message: message ?? null };
    this.events.push({ type: "exit", rank, ...exit });
    if (--this.#running > 0) return;
    clearTimeout(this.#timer);
    if (this.#isStopped || this.#part.killsLeftovers) this.#send("SIGKILL");
    this.#ended();
  }

  #later(ms: number, action: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, ms).unref();
  }
}
