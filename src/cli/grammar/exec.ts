import type { Command } from "commander";
import { collect, define, type Invocation } from "./common.ts";

export function addExec(program: Command, invocation: Invocation): void {
  const exec = program
    .command("exec")
    .description("run a command, or a shell, inside a job's running tasks")
    .usage("[options] JOB [-- COMMAND [ARG...]]")
    .argument("<job>", 'a job\'s id or name, or "last" for your latest')
    .argument("[command...]", "after --, what to run in place of a shell")
    .option("--component <name>", "only this component's tasks")
    .option("--task <index>", "this task")
    .option("--all", "every running task")
    .option("--ranks <n>", "processes to start in each task (default: 1)")
    .option("--cpus <n>", "of its task's CPUs, for each rank; waits for other steps that have them")
    .option("--gpus <n>", "of its task's GPUs, for each rank; waits in the same way")
    .option("--env <name[=value]>", "set a variable, or pass one on; may be repeated", collect)
    .option("--cwd <dir>", "where to run it (default: where the task started)")
    .option("--label", "put the rank before each line of output");
  define(invocation, exec, {
    examples: [
      "allot exec last",
      "allot exec 12 --task 3 -- ps x",
      "allot exec 12 --all --label -- hostname",
    ],
    json: false,
    load: async () => (await import("../commands/exec.ts")).exec,
  });
}
