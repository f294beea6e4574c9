/** What `run` and `shell` do: submit a job, show its output, and exit as its task did. */
import { constants } from "node:os";
import { Api } from "../client/api.ts";
import { locate } from "../client/locate.ts";
import { InputError } from "../job-file/errors.ts";
import type { JobFile } from "../job-file/job.ts";
import type { Job, Task } from "../protocol/views.ts";
import { attachmentFor, type InputKind, lendInput, outputOf } from "./attached.ts";
import { ProgressBar } from "./display/progress.ts";
import { showTransfers } from "./display/transfers.ts";
import { outcome, totalTasks } from "./display/words.ts";
import { EXIT } from "./exit.ts";
import type { CommonFlags } from "./flags.ts";
import { copyOutput, reportWaiting, showProgress } from "./following.ts";
import { Interruption } from "./interruption.ts";
import type { Terminal } from "./terminal.ts";

const MAX_FAILURES_SHOWN = 5;

/** One job that is followed to its end. */
interface Run {
  readonly file: JobFile;
  readonly input: InputKind;
  readonly bar: ProgressBar;
  readonly interruption: Interruption;
}

/** Resolves with the exit code. */
export async function runJob(file: JobFile, flags: CommonFlags, input: InputKind): Promise<number> {
  const endpoint = await locate({ url: flags.url });
  // A bar would be drawn over what the user types.
  const bar = new ProgressBar(input === "none");
  const interruption = new Interruption((exitCode) => {
    bar.close();
    process.exit(exitCode);
  });
  try {
    const run = { file, input, bar, interruption };
    return await (endpoint ? runOn(new Api(endpoint), run) : runAlone(run));
  } finally {
    bar.close();
  }
}

/** On a cluster that lives in this process, and leaves nothing behind however that exits. */
async function runAlone(run: Run): Promise<number> {
  if (Object.values(run.file.components ?? {}).some(({ collect }) => collect)) {
    throw new InputError("--collect keeps files in a cluster, and none is running: see `allot up`");
  }
  await (await import("../host/isolation/obtain-cgroup.ts")).obtainCgroup();
  const { startEmbedded } = await import("../services/local/embedded.ts");
  const cluster = await startEmbedded();
  const api = new Api({ urls: [cluster.url], token: cluster.token });
  try {
    const { impossible, reasons } = await api.plan(run.file);
    if (impossible) {
      const why = reasons.map(({ message }) => message).join("; ");
      throw new InputError(`the job cannot run on this machine: ${why}`);
    }
    const broken = cluster.done.then(() => EXIT.runError);
    return await Promise.race([runOn(api, run), broken]);
  } finally {
    api.close();
    await cluster.close();
  }
}

async function runOn(api: Api, { file, input, bar, interruption }: Run): Promise<number> {
  if (interruption.signal) return interruption.exitCode;
  api.onTransfer = showTransfers();
  const { id } = await api.submit(file, undefined, attachmentFor(input));
  const finished = new AbortController();
  let latest: Job | undefined;
  const isIdle = () => !latest || latest.counts.running === 0;
  void reportWaiting(api, id, { bar, isIdle, signal: finished.signal });
  const attached = lendInput(api, id, input, finished.signal);
  const { terminal, failure } = attached;

  const cancelled = interruption.happened.then(async () => {
    finished.abort();
    terminal?.release(false);
    if (interruption.signal !== "SIGPIPE") bar.notice(`cancelling job ${id}`);
    await api.cancelJob(id).catch((error: Error) => bar.notice(error.message));
  });
  try {
    const copied = copyOutput(outputOf(api, id, attached), bar, (job) => {
      latest = job;
      showProgress(bar, job);
      if (job.counts.running > 0) terminal?.take();
    });
    if (!(await Promise.race([copied, failure]))) interruption.raise("SIGPIPE");
  } catch (error) {
    terminal?.release(false);
    const outlook = input === "none" ? "may still run" : "ends once it misses its client";
    throw new Error(`${(error as Error).message}\nJob ${id} was not cancelled, and ${outlook}.`);
  } finally {
    finished.abort();
  }
  if (interruption.signal) {
    await cancelled;
    return interruption.exitCode;
  }
  return conclude(api, latest ?? (await api.showJob(id)), bar, terminal);
}

/** Says what the output could not, and gives the exit code. */
async function conclude(
  api: Api,
  job: Job,
  bar: ProgressBar,
  terminal?: Terminal,
): Promise<number> {
  if (job.state === "succeeded") {
    terminal?.release(true);
    return EXIT.done;
  }
  if (totalTasks(job) === 1) {
    const { value: task } = await api.listTasks(job.id).next();
    terminal?.release(task?.reason === "exit");
    if (!task) return EXIT.runError;
    if (task.state === "cancelled") bar.notice(outcome(job));
    else if (task.reason !== "exit") bar.notice(`job ${job.id} failed: ${cause(task)}`);
    if (task.reason === "time-limit") return EXIT.timedOut;
    return task.exitCode || EXIT.runError;
  }
  let shown = 0;
  for (const state of ["failed", "lost"] as const) {
    if (job.counts[state] === 0 || shown === MAX_FAILURES_SHOWN) continue;
    for await (const task of api.listTasks(job.id, { state })) {
      const name = `${job.components.length > 1 ? task.component : "task"} ${task.index}`;
      const entry = task.entry === null ? "" : ` (${task.entry})`;
      bar.notice(`${name}${entry} ${state === "lost" ? "was lost" : state}: ${cause(task)}`);
      if (++shown === MAX_FAILURES_SHOWN) break;
    }
  }
  bar.notice(outcome(job));
  return EXIT.failed;
}

function cause({ message, reason, exitCode }: Task): string {
  if (message !== null) return message;
  if (reason === "exit") return `exit code ${exitCode}`;
  if (reason === "time-limit") return "it reached its time limit";
  if (reason !== "signal") return reason ?? "no reason is known";
  const [name] = Object.entries(constants.signals).find(([, n]) => n + 128 === exitCode) ?? [];
  return `killed by ${name ?? "a signal"}`;
}
