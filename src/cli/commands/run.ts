import { constants } from "node:os";
import { Api } from "../../client/api.ts";
import { locate } from "../../client/locate.ts";
import { InputError } from "../../job-file/errors.ts";
import type { JobFile } from "../../job-file/job.ts";
import type { Job, Task } from "../../protocol/views.ts";
import { ProgressBar } from "../display/progress.ts";
import { outcome, totalTasks } from "../display/words.ts";
import { EXIT } from "../exit.ts";
import { copyOutput, reportWaiting, showProgress } from "../following.ts";
import type { Invocation } from "../grammar/common.ts";
import { type JobFlags, readTypedJob } from "../typed-job.ts";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const MAX_FAILURES_SHOWN = 5;

/** Why the user no longer wants the job: a signal, or SIGPIPE when nobody reads its output. */
class Interruption {
  signal: NodeJS.Signals | undefined;
  #resolve = (): void => {};
  readonly happened = new Promise<void>((resolve) => {
    this.#resolve = resolve;
  });

  constructor(onRepeat: (exitCode: number) => void) {
    for (const signal of STOP_SIGNALS) {
      process.on(signal, () => (this.signal ? onRepeat(this.exitCode) : this.raise(signal)));
    }
  }

  raise(signal: NodeJS.Signals): void {
    this.signal ??= signal;
    this.#resolve();
  }

  get exitCode(): number {
    return 128 + constants.signals[this.signal ?? "SIGINT"];
  }
}

export async function run(
  operands: string[],
  flags: JobFlags,
  invocation: Invocation,
): Promise<number> {
  const job = await readTypedJob(operands, flags, invocation);
  const endpoint = await locate({ url: flags.url });
  const bar = new ProgressBar();
  const interruption = new Interruption((exitCode) => {
    bar.close();
    process.exit(exitCode);
  });
  try {
    if (!endpoint) return await runAlone(job, bar, interruption);
    return await runOn(new Api(endpoint), job, bar, interruption);
  } finally {
    bar.close();
  }
}

/** On a cluster that lives in this process, and leaves nothing behind however that exits. */
async function runAlone(
  job: JobFile,
  bar: ProgressBar,
  interruption: Interruption,
): Promise<number> {
  const { startEmbedded } = await import("../../services/embedded.ts");
  const cluster = await startEmbedded();
  const api = new Api({ urls: [cluster.url], token: cluster.token });
  try {
    const { impossible, reasons } = await api.plan(job);
    if (impossible) {
      const why = reasons.map(({ message }) => message).join("; ");
      throw new InputError(`the job cannot run on this machine: ${why}`);
    }
    const broken = cluster.done.then(() => EXIT.runError);
    return await Promise.race([runOn(api, job, bar, interruption), broken]);
  } finally {
    api.close();
    await cluster.close();
  }
}

async function runOn(
  api: Api,
  file: JobFile,
  bar: ProgressBar,
  interruption: Interruption,
): Promise<number> {
  if (interruption.signal) return interruption.exitCode;
  const { id } = await api.submit(file);
  const finished = new AbortController();
  let latest: Job | undefined;
  const isIdle = () => !latest || latest.counts.running === 0;
  void reportWaiting(api, id, { bar, isIdle, signal: finished.signal });

  const cancelled = interruption.happened.then(async () => {
    finished.abort();
    if (interruption.signal !== "SIGPIPE") bar.notice(`cancelling job ${id}`);
    await api.cancelJob(id).catch((error: Error) => bar.notice(error.message));
  });
  try {
    const isRead = await copyOutput(api.logs(id, { follow: true }), bar, (job) => {
      latest = job;
      showProgress(bar, job);
    });
    if (!isRead) interruption.raise("SIGPIPE");
  } catch (error) {
    const { message } = error as Error;
    throw new Error(`${message}\nJob ${id} was not cancelled, and may still run.`);
  } finally {
    finished.abort();
  }
  if (interruption.signal) {
    await cancelled;
    return interruption.exitCode;
  }
  return conclude(api, latest ?? (await api.showJob(id)), bar);
}

/** Says what the output could not, and gives the exit code. */
async function conclude(api: Api, job: Job, bar: ProgressBar): Promise<number> {
  if (job.state === "succeeded") return EXIT.done;
  if (totalTasks(job) === 1) {
    const { value: task } = await api.listTasks(job.id).next();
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
