import { Readable } from "node:stream";
import type { Place } from "../api/steps.ts";
import type { Api } from "../client/api.ts";
import { AllotError } from "../client/errors.ts";
import { chooseTasks, startExec } from "../client/exec.ts";
import { Step } from "../client/step.ts";
import { feedRanks } from "../client/step-input.ts";

/** Which tasks to run a step in, and how. */
export interface ExecOptions {
  component?: string | undefined;
  /** A task's index. */
  task?: number | undefined;
  /** Every running task. Otherwise there must be only one, or one gang, whose first it takes. */
  all?: boolean | undefined;
  /** How many processes to start in each task. 1 by default. */
  ranks?: number | undefined;
  /** Of its task's, for each rank. With either, the step waits until its siblings leave room. */
  cpus?: number | undefined;
  gpus?: number | undefined;
  /** On top of the task's variables. */
  env?: Readonly<Record<string, string>> | undefined;
  /** By default, the task's. */
  cwd?: string | undefined;
  /** What each rank reads. */
  stdin?: string | Uint8Array | AsyncIterable<string | Uint8Array> | undefined;
  /** Gives each rank a pseudo-terminal of this size, whose screen is its stdout. */
  terminal?: { rows: number; columns: number } | undefined;
  /** Kills the step, or ends its wait for room. */
  signal?: AbortSignal | undefined;
}

export interface StepOutput {
  rank: number;
  stream: "stdout" | "stderr";
  bytes: Uint8Array;
}

/** How one process of a step has ended, and the task that it ran in. */
export interface RankOutcome {
  rank: number;
  component: string;
  index: number;
  agent: string;
  /** `exit`, `signal`, `lost`, or why it could not start, as for a task. */
  reason: string;
  exitCode: number | null;
  message: string | null;
}

/** A command inside a job's running tasks. It is stopped a minute after its client has gone. */
export interface StepHandle {
  /** Its output, for one reader. The ranks block while it is not read. Leaving early kills them. */
  output(): AsyncIterable<StepOutput>;
  /** Resolves when every rank has ended. Unless `output` was called first, that is thrown away. */
  wait(): Promise<RankOutcome[]>;
  /** Sends all of its processes a signal, such as `SIGUSR1`. */
  signal(name: string): Promise<void>;
  /** SIGTERM, and SIGKILL 5 s later. */
  stop(): Promise<void>;
}

/** @internal */
export async function startStep(
  api: Api,
  job: string,
  command: readonly string[],
  { stdin, terminal, signal, ...options }: ExecOptions = {},
): Promise<StepHandle> {
  const step = new Step(api.steps(job));
  const finished = new AbortController();
  const close = (): Promise<void> => {
    finished.abort();
    return step.close();
  };
  signal?.addEventListener("abort", close, { signal: finished.signal });
  let failure: unknown;
  const fail = async (error: unknown): Promise<never> => {
    failure ??= signal?.aborted ? signal.reason : error;
    await close();
    throw failure;
  };
  const input = stdin === undefined && !terminal ? undefined : { terminal };
  const places = await chooseTasks(api, job, options)
    .then((chosen) => {
      signal?.throwIfAborted();
      return startExec(api, step, chosen, { ...options, command, stdin: input });
    })
    .catch(fail);
  if (stdin !== undefined) {
    const abandon = (error: unknown): void => void fail(error).catch(() => {});
    const pieces = typeof stdin === "string" || stdin instanceof Uint8Array ? [stdin] : stdin;
    const open = () => Readable.from(pieces, { objectMode: false }).on("error", abandon);
    const pumps = places.map((_, rank) => step.pump(rank, "stdin"));
    feedRanks(pumps, open, finished.signal).catch(abandon);
  }

  const outcomes: RankOutcome[] = [];
  let isRead = false;
  let settle = (): void => {};
  const over = new Promise<void>((resolve) => {
    settle = resolve;
  });
  async function* read(): AsyncGenerator<StepOutput, void> {
    try {
      for await (const event of step.events()) {
        const { rank } = event;
        if (event.type === "exit") {
          const { component, index, agent } = places[rank] as Place;
          const { reason, exitCode, message } = event;
          outcomes[rank] = { rank, component, index, agent, reason, exitCode, message };
        } else if (event.stream !== "socket") {
          yield { rank, stream: event.stream, bytes: event.bytes };
        }
      }
    } catch (error) {
      await fail(error);
    } finally {
      await close();
      settle();
    }
  }
  const output = (): AsyncIterable<StepOutput> => {
    if (isRead) throw new AllotError("conflict", "a step's output can be read only once");
    isRead = true;
    return read();
  };
  return {
    output,
    async wait() {
      if (!isRead) for await (const _ of output());
      await over;
      if (outcomes.filter(Boolean).length === places.length) return outcomes;
      throw failure ?? new AllotError("conflict", "the step was killed, as its output was left");
    },
    signal: (name) => step.signal(name),
    stop: () => step.stop(),
  };
}
