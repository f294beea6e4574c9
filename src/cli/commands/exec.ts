import type { Place } from "../../api/steps.ts";
import { chooseTasks, type RankSettings, startExec } from "../../client/exec.ts";
import { type RankExit, Step } from "../../client/step.ts";
import { InputError } from "../../job-file/errors.ts";
import { parseInteger, parsePositiveAmount } from "../../job-file/units.ts";
import { ensure } from "../../protocol/collections.ts";
import { SCALE } from "../../protocol/resources.ts";
import { MAX_GPUS_PER_TASK, MAX_RANKS_PER_TASK } from "../../protocol/step-limits.ts";
import { connect } from "../connect.ts";
import { RankLines } from "../display/rank-lines.ts";
import { notice, write } from "../display/streams.ts";
import { EXIT } from "../exit.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import type { Invocation } from "../grammar/common.ts";
import { Interruption } from "../interruption.ts";
import { hasStdin, lendStdin } from "../step-stdin.ts";
import { terminalSize, terminalVariables } from "../terminal.ts";

interface ExecFlags extends CommonFlags {
  component?: string;
  task?: string;
  all?: boolean;
  ranks?: string;
  cpus?: string;
  gpus?: string;
  env?: string[];
  cwd?: string;
  label?: boolean;
}

const MAX_FAILURES_SHOWN = 5;
/** The user's own shell, given as `$0`, need not be where the task is. */
const FIND_SHELL = 'for s in "$0" bash; do command -v "$s" >/dev/null && exec "$s"; done; exec sh';

const WAITS = {
  siblings: "the step waits for the job's other steps to leave it room",
  suspended: "the step waits for its task, which is suspended",
};

export async function exec(
  [name = "", ...words]: string[],
  flags: ExecFlags,
  invocation: Invocation,
): Promise<number> {
  if (words.length !== (invocation.verbatim?.length ?? 0)) {
    throw new InputError(
      "name a job, and put the command after --, as in: allot exec last -- ls -l",
    );
  }
  const settings = settingsOf(flags);
  const task = readFlag("--task", flags.task, (text) =>
    parseInteger(text, 0, Number.MAX_SAFE_INTEGER),
  );
  const api = await connect(flags);
  const chosen = await chooseTasks(api, name, { component: flags.component, task, all: flags.all });
  const count = chosen.places.length * (settings.ranks ?? 1);
  const takesInput = hasStdin();
  const isTerminal =
    count === 1 && takesInput && !flags.label && process.stdin.isTTY && process.stdout.isTTY;
  const step = new Step(api.steps(chosen.job.id), { onWait: (why) => notice(WAITS[why]) });
  const interruption = new Interruption((exitCode) => process.exit(exitCode));
  try {
    const starting = startExec(api, step, chosen, {
      ...settings,
      command: words.length > 0 ? words : ["sh", "-c", FIND_SHELL, process.env.SHELL || "bash"],
      env: { ...(isTerminal && terminalVariables()), ...settings.env },
      stdin: takesInput ? { terminal: isTerminal ? terminalSize() : undefined } : undefined,
    });
    const places = await Promise.race([starting, interruption.happened]);
    if (!places) return interruption.exitCode;
    void interruption.happened.then(() => step.stop()).catch(() => {});
    const finished = new AbortController();
    const readers = takesInput ? [...places.keys()] : [];
    const { terminal, failure } = lendStdin(step, readers, isTerminal, finished.signal);
    const exits = await Promise.race([show(step, count, flags, interruption), failure]);
    finished.abort();
    terminal?.release(exits[0]?.reason === "exit");
    return interruption.signal ? interruption.exitCode : conclude(exits, places);
  } finally {
    await step.close();
  }
}

function settingsOf({ ranks, cpus, gpus, env = [], cwd }: ExecFlags): RankSettings {
  const variables = env.map((item): [string, string] => {
    const at = item.indexOf("=");
    const value = at < 0 ? process.env[item] : item.slice(at + 1);
    if (value === undefined) throw new InputError(`--env: ${item} is not set here`);
    return [at < 0 ? item : item.slice(0, at), value];
  });
  return {
    ranks: readFlag("--ranks", ranks, (text) => parseInteger(text, 1, MAX_RANKS_PER_TASK)),
    cpus: readFlag("--cpus", cpus, (text) => parsePositiveAmount("cpus", text) / SCALE),
    gpus: readFlag("--gpus", gpus, (text) => parseInteger(text, 0, MAX_GPUS_PER_TASK)),
    env: Object.fromEntries(variables),
    cwd,
  };
}

/** Copies the output, whole lines at a time if ranks share it. Resolves with the exits, by rank. */
async function show(
  step: Step,
  count: number,
  { label }: ExecFlags,
  interruption: Interruption,
): Promise<RankExit[]> {
  const exits: RankExit[] = [];
  const lines = { stdout: new Map<number, RankLines>(), stderr: new Map<number, RankLines>() };
  const print = async (stream: "stdout" | "stderr", bytes: Uint8Array | undefined) => {
    if (bytes?.length && !(await write(process[stream], bytes))) interruption.raise("SIGPIPE");
  };
  for await (const event of step.events()) {
    const { rank } = event;
    if (event.type === "exit") {
      exits[rank] = event;
      for (const stream of ["stdout", "stderr"] as const)
        await print(stream, lines[stream].get(rank)?.flush());
    } else if (event.stream !== "socket") {
      const make = () => new RankLines(label ? `${rank}: ` : "");
      const cutter = count > 1 || label ? ensure(lines[event.stream], rank, make) : undefined;
      await print(event.stream, cutter ? cutter.take(event.bytes) : event.bytes);
    }
  }
  return exits;
}

/** Says what the output could not, and gives the exit code. */
function conclude(exits: readonly RankExit[], places: readonly Place[]): number {
  const failed = exits.filter(({ exitCode }) => exitCode !== 0);
  const [first] = failed;
  if (first === undefined) return EXIT.done;
  if (exits.length === 1) {
    if (first.reason !== "exit") notice(`the step failed: ${first.message ?? first.reason}`);
    return first.exitCode ?? EXIT.runError;
  }
  for (const { rank, message, exitCode } of failed.slice(0, MAX_FAILURES_SHOWN)) {
    const { component, index, agent } = places[rank] as Place;
    const where = `task ${index} of ${component}, on ${agent}`;
    notice(`rank ${rank} (${where}) failed: ${message ?? `exit code ${exitCode}`}`);
  }
  notice(`${failed.length} of ${exits.length} ranks failed`);
  return EXIT.failed;
}
