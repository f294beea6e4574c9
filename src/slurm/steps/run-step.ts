/** One srun inside a job: claims a part of it, starts the ranks there, and sees them to their end. */
import { setMaxListeners } from "node:events";
import { resolve } from "node:path";
import { PassThrough } from "node:stream";
import { lendStdin } from "../../cli/step-stdin.ts";
import { terminalSize, terminalVariables } from "../../cli/terminal.ts";
import type { Api } from "../../client/api.ts";
import { Step, type StepPart } from "../../client/step.ts";
import { feedRanks } from "../../client/step-input.ts";
import { ensure } from "../../protocol/collections.ts";
import { MAX_TIMER_MS } from "../../protocol/time.ts";
import { complain } from "../invocation.ts";
import { type Allocation, type Node, withGpus } from "./allocation.ts";
import { Endings } from "./endings.ts";
import { layoutOf, shapeOf } from "./layout.ts";
import type { StepOptions } from "./options.ts";
import { watchOver } from "./orphans.ts";
import { PmiServer } from "./pmi.ts";
import type { Signals } from "./signals.ts";
import { StepStreams } from "./streams.ts";
import { nodeVariables, rankVariables, type StepFacts, stepVariables } from "./variables.ts";

/** An srun in its own job can vanish only with the job, so its step outlasts any outage. */
const PATIENCE_INSIDE_MS = 86_400_000;
/** A second Ctrl-C within this time kills the ranks. */
const INSIST_MS = 1000;
const BROKEN_PIPE = 128 + 13;

export interface StepCall {
  readonly api: Api;
  readonly allocation: Allocation;
  readonly options: StepOptions;
  readonly command: readonly string[];
  readonly signals: Signals;
}

/** Resolves with srun's exit code. */
export async function runStep(call: StepCall): Promise<number> {
  const { api, options, signals } = call;
  const { job, nodes, variables } = call.allocation;
  const id = variables.SLURM_JOB_ID ?? job.id;
  const say = (words: string): void => void (options.isQuiet || complain("srun: ", words));
  let hasWaited = false;
  const step = new Step(api.steps(job.id), {
    patienceMs: process.env.ALLOT_JOB_ID === job.id ? PATIENCE_INSIDE_MS : undefined,
    onWait() {
      hasWaited = true;
      say(`Job ${id} step creation temporarily disabled, retrying (Requested nodes are busy)`);
    },
  });
  const { place: keeper } = nodes[0] as Node;
  const { component, index } = keeper;
  const stopWatching = watchOver({ job: job.id, component, index, step: step.id });
  let streams: StepStreams | undefined;
  try {
    const allocation = options.gpus
      ? await signals.wait(withGpus(call.allocation, step))
      : call.allocation;
    const shape = shapeOf(allocation, options);
    if (shape.warning) say(shape.warning);
    const busy = () => new Error(`Unable to create step for job ${id}: Requested nodes are busy`);
    const { number, grants } = await signals.wait(
      step.claim(keeper, shape.claim),
      options.immediateMs,
      busy,
    );
    if (hasWaited) say(`Step created for job ${id}`);
    const facts = {
      allocation,
      options,
      number,
      layout: layoutOf(allocation, options, shape, grants),
    };
    const cwd = resolve(options.cwd ?? "");
    streams = new StepStreams(facts, cwd);
    const inputs = Array.from(streams.fileReaders, ([path, ranks]) => ({
      ranks,
      file: (streams as StepStreams).openInput(path),
    }));
    await signals.wait(step.start(partsOf(call.command, facts, cwd, streams)));
    return await new RunningStep(step, facts, streams).follow(signals, inputs);
  } finally {
    signals.passTo(undefined);
    streams?.close();
    await step.close();
    stopWatching();
  }
}

function partsOf(
  command: readonly string[],
  facts: StepFacts,
  cwd: string,
  streams: StepStreams,
): StepPart[] {
  const { options, layout } = facts;
  const own = process.env;
  const shared = { ...stepVariables(facts, own), ...(options.hasTerminal && terminalVariables()) };
  const stdin = options.hasTerminal ? { terminal: terminalSize() } : {};
  const gpusEach = options.gpus?.per === "task" ? options.gpus.count : undefined;
  return layout.map((on, at) => ({
    place: on.node.place,
    command: [...command],
    env: nodeVariables(on, at, shared, own),
    // A sandbox is one task's own.
    cwd: cwd === own.ALLOT_SANDBOX && at > 0 ? undefined : cwd,
    ...{ append: options.appends, socket: options.hasPmi, killsLeftovers: true, clearsEnv: true },
    ranks: on.ranks.map((rank, local) => ({
      rank,
      env: rankVariables(rank, local, options),
      gpus:
        gpusEach === undefined
          ? on.gpus?.slice()
          : on.gpus?.slice(local * gpusEach, (local + 1) * gpusEach),
      stdin: streams.takesInput(rank) ? stdin : undefined,
      ...streams.agentFiles.get(rank),
    })),
  }));
}

interface FileInput {
  readonly ranks: readonly number[];
  readonly file: ReturnType<StepStreams["openInput"]>;
}

class RunningStep {
  readonly #step: Step;
  readonly #facts: StepFacts;
  readonly #streams: StepStreams;
  readonly #endings = new Endings();
  readonly #finished = new AbortController();
  /** The position of each rank's node. */
  readonly #nodes: number[] = [];
  readonly #sockets = new Map<number, PassThrough>();
  readonly #pmi: PmiServer;
  readonly #timers: NodeJS.Timeout[] = [];
  #fail: (error: unknown) => void = () => {};
  #isEnding = false;
  /** That of the rank which brought down the others, whose own codes then say nothing. */
  #causeCode: number | undefined;
  #interruptedAtMs = -Infinity;

  constructor(step: Step, facts: StepFacts, streams: StepStreams) {
    this.#step = step;
    this.#facts = facts;
    this.#streams = streams;
    setMaxListeners(0, this.#finished.signal);
    for (const [at, { ranks }] of facts.layout.entries())
      for (const rank of ranks) this.#nodes[rank] = at;
    this.#pmi = new PmiServer(`step-${step.id}`, this.#nodes, {
      send: (rank, line) => this.#socketOf(rank).write(line, "latin1"),
      abort: (why, exitCode) => this.#end(why, exitCode || this.#endings.exitCode || 1),
    });
  }

  async follow(signals: Signals, inputs: readonly FileInput[]): Promise<number> {
    const { signal } = this.#finished;
    const { hasTerminal, timeLimitMs } = this.#facts.options;
    const failed = new Promise<never>((_, reject) => {
      this.#fail = reject;
    });
    failed.catch(() => {});
    signals.passTo((name) => this.#pass(name));
    for (const { ranks, file } of inputs) {
      const pumps = ranks.map((rank) => this.#step.pump(rank, "stdin"));
      feedRanks(pumps, () => file.on("error", this.#fail), signal).catch(this.#fail);
    }
    const { terminal, failure } = lendStdin(
      this.#step,
      this.#streams.stdinReaders,
      hasTerminal,
      signal,
    );
    if (timeLimitMs) this.#endAfter(timeLimitMs, "the step has reached its time limit");
    try {
      await Promise.race([this.#copy(), failure, failed]);
    } finally {
      this.#finished.abort();
      for (const timer of this.#timers) clearTimeout(timer);
      terminal?.release(this.#endings.exitCode <= 128);
      this.#endings.say();
    }
    return this.#causeCode ?? this.#endings.exitCode;
  }

  async #copy(): Promise<void> {
    const { layout, options } = this.#facts;
    let exits = 0;
    for await (const event of this.#step.events()) {
      const { rank } = event;
      if (event.type === "output") {
        if (event.stream === "socket") this.#pmi.hear(rank, event.bytes);
        else if (!(await this.#streams.print(rank, event.stream, event.bytes)))
          this.#end(undefined, BROKEN_PIPE);
        continue;
      }
      await this.#streams.print(rank, "stdout");
      await this.#streams.print(rank, "stderr");
      // As in a pipeline, ranks whose reader has gone end without a word.
      if (this.#causeCode !== BROKEN_PIPE)
        this.#endings.note(layout[this.#nodes[rank] ?? 0]?.node.name ?? "", event);
      if (++exits === this.#nodes.length) return;
      const hasFailed = event.exitCode !== 0;
      if (hasFailed && options.killsOnBadExit)
        this.#end(`task ${rank} has failed`, this.#endings.exitCode);
      this.#pmi.exited(rank, hasFailed);
      if (exits === 1 && options.waitMs) {
        this.#endAfter(options.waitMs, `First task exited ${options.waitMs / 1000}s ago`);
      }
    }
  }

  #pass(signal: NodeJS.Signals): void {
    const insists = signal === "SIGINT" && performance.now() - this.#interruptedAtMs < INSIST_MS;
    if (signal === "SIGINT") this.#interruptedAtMs = performance.now();
    this.#step.signal(insists ? "SIGKILL" : signal).catch(this.#fail);
  }

  #endAfter(ms: number, why: string): void {
    this.#timers.push(setTimeout(() => this.#end(why), Math.min(ms, MAX_TIMER_MS)));
  }

  #end(why: string | undefined, exitCode?: number): void {
    if (this.#isEnding) return;
    this.#isEnding = true;
    this.#causeCode = exitCode;
    this.#endings.say();
    const { allocation, number } = this.#facts;
    const id = allocation.variables.SLURM_JOB_ID ?? allocation.job.id;
    if (why) complain("srun: ", `Terminating StepId=${id}.${number}: ${why}`);
    this.#step.stop().catch(this.#fail);
  }

  /** Most ranks never use theirs. */
  #socketOf(rank: number): PassThrough {
    return ensure(this.#sockets, rank, () => {
      const lines = new PassThrough();
      this.#step
        .pump(rank, "socket")
        .run(() => lines, this.#finished.signal)
        .catch(this.#fail);
      return lines;
    });
  }
}
