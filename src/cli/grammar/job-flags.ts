import { type Command, Option } from "commander";
import { collect } from "./common.ts";

interface JobFlag {
  readonly usage: string;
  readonly help: string;
  readonly repeats?: true;
  /** The job file's key, where that is not the flag in camelCase. */
  readonly key?: string;
}

/** Values go to the job's reader as typed, so a flag and its key cannot come to differ. */
const JOB_FLAGS: readonly JobFlag[] = [
  { usage: "--name <name>", help: "the job's name in lists" },
  { usage: "--role <role>", help: "whose share it uses (default: your user name)" },
  { usage: "--shared", help: "let everyone in its role read its logs, and operate it" },
  { usage: "--priority <n>", help: "higher goes first among your own jobs (default: 0)" },
  { usage: "--cpus <n>", help: "CPUs for each task, like 4 or 0.5 (default: 1)" },
  { usage: "--mem <size>", help: "memory for each task, like 512M, 2G or all" },
  { usage: "--gpus <n>", help: "GPUs for each task, like 2, or a part of one, like 0.25" },
  {
    usage: "--gpu-type <models>",
    help: "only GPUs of these models, like a100,h100",
    repeats: true,
  },
  {
    usage: "--resource <name=n>",
    help: "a named resource for each task",
    repeats: true,
    key: "resources",
  },
  { usage: "--array <indices>", help: "a task for each index, like 1-100:2,200%8 (8 at once)" },
  {
    usage: "--each-line <file>",
    help: "a task for each line, in $ALLOT_ENTRY; - is stdin",
    key: "entries",
  },
  { usage: "--replace <marker>", help: "put the line in place of this, like {}, in arguments" },
  { usage: "--gang <n>", help: "n tasks that all start together" },
  { usage: "--max-per-agent <n>", help: "at most n of its tasks on one agent" },
  { usage: "--require <key=values>", help: "only agents with this attribute", repeats: true },
  { usage: "--prefer <key=values>", help: "wait a little for such agents", repeats: true },
  { usage: "--exclude <key=values>", help: "never agents with this attribute", repeats: true },
  { usage: "--exclusive", help: "a whole agent for each task" },
  { usage: "--time-limit <duration>", help: "end a task after this long, like 90s or 1h30m" },
  { usage: "--warn <signal@duration>", help: "a signal before the time limit, like USR1@5m" },
  { usage: "--retries <n>", help: "run a failed task again, up to n times (default: 0)" },
  { usage: "--grace <duration>", help: "time from SIGTERM to SIGKILL (default: 10s)" },
  { usage: "--after <jobs>", help: "start once these jobs have succeeded", repeats: true },
  { usage: "--after-any <jobs>", help: "start once these jobs have ended", repeats: true },
  { usage: "--after-failure <jobs>", help: "start once these jobs have failed", repeats: true },
  {
    usage: "--after-each <jobs>",
    help: "start each task once theirs of that index has succeeded",
    repeats: true,
  },
  { usage: "--begin <time>", help: "not before then, like 2h, 22:00 or 2030-01-31T22:00" },
  { usage: "--hold", help: "start no task until `allot job release`" },
  { usage: "--notify <events>", help: "tell you when it does these: begin,end,fail" },
  { usage: "--env <name[=value]>", help: "set a variable, or pass on your own", repeats: true },
  { usage: "--env-all", help: "pass on your whole environment" },
  {
    usage: "--secret <var=name>",
    help: "set a variable to a secret's value",
    repeats: true,
    key: "secrets",
  },
  { usage: "--cwd <dir>", help: 'where tasks run, or "sandbox" (default: here)' },
  { usage: "--stdout <path>", help: "write output here; may hold {job}, {component}, {index}" },
  { usage: "--stderr <path>", help: "the same, for error output" },
  {
    usage: "--interactive",
    help: "start ahead of batch work, for 2h by default; `run` passes stdin",
  },
  { usage: "--on-preempt <way>", help: "auto, suspend, checkpoint or requeue (default: auto)" },
  { usage: "--image <name>", help: "run in a container of this image" },
  {
    usage: "--mount <src[:dst][:ro]>",
    help: "let the container see a folder of the agent's",
    repeats: true,
    key: "mounts",
  },
  {
    usage: "--send <path>",
    help: "copy a file or folder into the sandbox, and run there",
    repeats: true,
  },
  {
    usage: "--collect <glob>",
    help: "keep these files of the sandbox for `allot fetch`",
    repeats: true,
  },
  {
    usage: "--port <name[=n]>",
    help: "a port for each task, in $ALLOT_PORT_NAME",
    repeats: true,
    key: "ports",
  },
];

export function addJobFlags(command: Command, without: readonly string[] = []): Command {
  for (const { usage, help, repeats } of JOB_FLAGS) {
    const option = new Option(usage, help);
    if (without.includes(option.name())) continue;
    command.addOption(repeats ? option.argParser(collect) : option);
  }
  return command;
}

/** The job flags that were typed, each with its key. */
export function typedJobFlags(
  flags: Readonly<Record<string, unknown>>,
): { flag: string; key: string; value: unknown }[] {
  return JOB_FLAGS.flatMap(({ usage, key }) => {
    const option = new Option(usage);
    const value = flags[option.attributeName()];
    if (value === undefined) return [];
    return [{ flag: `--${option.name()}`, key: key ?? option.attributeName(), value }];
  });
}
