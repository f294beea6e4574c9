/** The job that srun or salloc makes for itself. It lasts for as long as they do. */
import { basename } from "node:path";
import { PassThrough } from "node:stream";
import { hasEnded } from "../../api/wire.ts";
import { slurmJob } from "../../cli/slurm-job.ts";
import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import { InputPump } from "../../client/input-pump.ts";
import { type Directives, optionsOf } from "../../job-file/sbatch/table.ts";
import type { Job } from "../../protocol/views.ts";
import { complain } from "../invocation.ts";
import { NO_SUCH_NODES } from "../jobs/refusals.ts";
import { type Allocation, allocationOf } from "./allocation.ts";
import { readImmediateMs } from "./options.ts";
import type { Signals } from "./signals.ts";

/** The job's command waits for its exit code. If the client vanishes, it is hung up as a shell is. */
const TIED = ["/bin/sh", "-c", 'read -r code; exit "$code"'];
const LOOSE = ["/bin/sleep", "2147483647"];

/** A job that starts sooner than this has not waited in any way worth a word. */
const QUIET_WAIT_MS = 1000;
const START_POLL_MS = 100;
/** The caller is kept until its job has ended, so that what it asks next is answered truly. */
const END_WAIT_MS = 10_000;

type Command = "srun" | "salloc";

const REFUSED = { srun: "Unable to allocate resources", salloc: "Job submit/allocate failed" };

interface Request {
  readonly command: Command;
  readonly directives: Directives;
  readonly program: string;
}

export interface OwnJob {
  readonly allocation: Allocation;
  /** Ends it, with this as its exit code. Resolves with the job, unless that takes too long. */
  release(exitCode: number): Promise<Job | undefined>;
}

/** `program` is what the job is for, and names it. */
export async function allocate(
  api: Api,
  { command, directives, program }: Request,
  signals: Signals,
): Promise<OwnJob> {
  const say = (words: string): void =>
    void (directives.has("quiet") || complain(`${command}: `, words));
  const immediateMs = readImmediateMs(directives);
  const id = await submit(api, { command, directives, program }, say);
  const finished = new AbortController();
  const input = new PassThrough();
  let hasWaited = false;
  const timer = setTimeout(() => {
    hasWaited = true;
    if (command === "salloc") say(`Pending job allocation ${id}`);
    say(`job ${id} queued and waiting for resources`);
  }, QUIET_WAIT_MS);
  try {
    const started = directives.has("no-shell")
      ? untilRunning(api, id)
      : tie(api, id, input, finished.signal);
    const busy = () => new Error(`${REFUSED[command]}: Requested nodes are busy`);
    await signals.wait(started, immediateMs, busy);
    clearTimeout(timer);
    if (hasWaited) say(`job ${id} has been allocated resources`);
    return {
      allocation: await signals.wait(allocationOf(api, { job: id })),
      async release(exitCode) {
        input.end(`${exitCode}\n`);
        const ended = await api.waitJob(id, { timeoutMs: END_WAIT_MS }).catch(() => undefined);
        finished.abort();
        return ended;
      },
    };
  } catch (error) {
    clearTimeout(timer);
    finished.abort();
    await api.cancelJob(id).catch(() => {});
    say(`Job allocation ${id} has been revoked${command === "salloc" ? "." : ""}`);
    throw error;
  }
}

async function submit(
  api: Api,
  { command, directives: given, program }: Request,
  say: (words: string) => void,
) {
  const isTied = !given.has("no-shell");
  const [ofScripts, ofShells] = [optionsOf("sbatch"), optionsOf("salloc")];
  // The others, such as --output, are about the step.
  const directives = new Map(
    [...given].filter(([name]) =>
      [ofScripts, ofShells].every((all) => all.some((one) => one.name === name)),
    ),
  );
  if (!given.has("job-name"))
    directives.set("job-name", { value: basename(program), place: "the command" });
  const { job, notices } = await slurmJob(
    { command, directives, args: isTied ? TIED : LOOSE },
    api,
  );
  for (const notice of notices) say(notice);
  try {
    const components = Object.entries(job.components ?? {}).map(([name, keys]) => [
      name,
      { ...keys, slurmOptions: { ...keys.slurmOptions, command: program } },
    ]);
    const file = { ...job, interactive: true, components: Object.fromEntries(components) };
    const { impossible, reasons } = await api.plan(file);
    if (!impossible) return (await api.submit(file, undefined, isTied ? { stdin: true } : {})).id;
    const why = reasons.map(({ message }) => message).join("; ");
    throw new Error(`${why}\n${REFUSED[command]}: ${NO_SUCH_NODES}`);
  } catch (error) {
    throw error instanceof AllotError ? new Error(`${REFUSED[command]}: ${error.message}`) : error;
  }
}

/** Resolves once the job runs. From then on it hears that its client lives, and gets `input`. */
function tie(api: Api, id: string, input: PassThrough, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const open = (): PassThrough => {
      resolve();
      return input;
    };
    const pump = new InputPump((position, bytes) => api.writeInput(id, position, bytes, signal));
    pump.run(open, signal).then(() => reject(endedEarly(id)), reject);
  });
}

async function untilRunning(api: Api, id: string): Promise<void> {
  for (let waitMs = 0; ; waitMs = Math.min(2 * waitMs || START_POLL_MS, END_WAIT_MS)) {
    const { state, counts } = await api.showJob(id, { waitMs });
    if (hasEnded(state)) throw endedEarly(id);
    if (counts.running > 0) return;
  }
}

function endedEarly(id: string): Error {
  return new Error(`job ${id} ended before anything could run in it: see allot job show ${id}`);
}
