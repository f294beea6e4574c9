import { spawn } from "node:child_process";
import { constants } from "node:os";
import { loginShell } from "../../cli/login-shell.ts";
import type { Api } from "../../client/api.ts";
import { InputError, quote } from "../../job-file/errors.ts";
import { complain, connect } from "../invocation.ts";
import { readJobOptions } from "../job-options.ts";
import { allocate } from "../steps/allocate.ts";
import type { Allocation } from "../steps/allocation.ts";
import { readOption } from "../steps/options.ts";
import { Interrupted, Signals } from "../steps/signals.ts";

export const usage = `Usage: salloc [OPTION...] [COMMAND [ARG...]]

Makes a job, with the options of sbatch, and runs the command or your shell here. In that, srun runs
steps on the job's nodes. The job ends when the command does.

  -I, --immediate[=SECONDS]      give up if the job does not start by then
  -K, --kill-command[=SIGNAL]    signal the command if the job ends first
      --no-shell                 leave the job running, for srun --jobid and scancel`;

/** They describe the job's script or a step, and the command is neither. */
const OF_A_PROCESS = /^SLURM_(STEP_?\w+|PROCID|LOCALID|NODEID|GTIDS|(CPUS|GPUS)_ON_NODE)$/;
/** Of a job that salloc itself runs in. */
const OF_ANOTHER_JOB = /^SLURM(D_|_(ARRAY_|JOB_|NTASKS|NPROCS|MEM_PER_|[CG]PUS))/;

export async function run(args: readonly string[]): Promise<number> {
  const signals = new Signals();
  const { directives, operands } = readJobOptions("salloc", args);
  if (directives.has("x11")) throw new InputError("--x11 is not supported");
  const farewell = readOption(directives, "kill-command", readSignal);
  const say = (words: string): void =>
    void (directives.has("quiet") || complain("salloc: ", words));
  const command = operands.length > 0 ? operands : [loginShell()];
  const api = await connect();
  try {
    const request = {
      command: "salloc",
      directives,
      program: operands[0] ?? "interactive",
    } as const;
    const { allocation, release } = await allocate(api, request, signals);
    const { id } = allocation.job;
    say(`Granted job allocation ${id}`);
    if (directives.has("no-shell")) return 0;
    const { exitCode, isRevoked } = await runHere(api, command, allocation, signals, farewell);
    if (!isRevoked) say(`Relinquishing job allocation ${id}`);
    await release(exitCode);
    return exitCode;
  } catch (error) {
    if (error instanceof Interrupted) return error.exitCode;
    throw error;
  }
}

function readSignal(text: string): NodeJS.Signals {
  if (text === "") return process.stdin.isTTY ? "SIGHUP" : "SIGTERM";
  const wanted = text.toUpperCase().replace(/^(SIG)?/, "SIG");
  const found = Object.entries(constants.signals).find(
    ([name, n]) => name === wanted || `${n}` === text,
  );
  if (found === undefined) throw new InputError(`${quote(text)} is not a signal`);
  return found[0] as NodeJS.Signals;
}

/** `farewell` is for the command, should its job end first. */
async function runHere(
  api: Api,
  [program = "", ...args]: readonly string[],
  { job, variables }: Allocation,
  signals: Signals,
  farewell: NodeJS.Signals | undefined,
): Promise<{ exitCode: number; isRevoked: boolean }> {
  const own = Object.entries(process.env).filter(([name]) => !OF_ANOTHER_JOB.test(name));
  const all = [...own, ...Object.entries(variables)].filter(([name]) => !OF_A_PROCESS.test(name));
  const child = spawn(program, args, { stdio: "inherit", env: Object.fromEntries(all) });
  signals.passTo((signal) => {
    // A terminal sends these to the command itself.
    if (!process.stdin.isTTY || !["SIGINT", "SIGQUIT"].includes(signal)) child.kill(signal);
  });
  const finished = new AbortController();
  let isRevoked = false;
  const revoke = (): void => {
    isRevoked = true;
    complain("salloc: ", `Job allocation ${job.id} has been revoked.`);
    if (farewell) child.kill(farewell);
  };
  api.waitJob(job.id, { signal: finished.signal }).then(revoke, () => {});
  const exitCode = await new Promise<number>((resolve) => {
    child.on("exit", (code, signal) =>
      resolve(code ?? 128 + constants.signals[signal ?? "SIGKILL"]),
    );
    child.on("error", () => {
      complain("salloc: error: ", `Unable to exec command ${quote(program)}`);
      resolve(1);
    });
  });
  finished.abort();
  return { exitCode, isRevoked };
}
