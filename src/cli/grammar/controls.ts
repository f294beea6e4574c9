import type { Command } from "commander";
import { collect, define, type Invocation } from "./common.ts";

const load = () => import("../commands/controls.ts");

export function withTasks(command: Command): Command {
  return command.option("--task <indices>", "only these tasks, like 3,7 or 10-20", collect);
}

export function withNeeds(command: Command): Command {
  return command
    .option("--time-limit <duration>", "for each task, even one that runs")
    .option("--cpus <n>", "for each task that has yet to start")
    .option("--mem <size>", "the same, for memory")
    .option("--gpus <n>", "the same, for GPUs");
}

export function addControls(job: Command, invocation: Invocation, JOB: string): void {
  const onTasks = (name: string, description: string): Command =>
    withTasks(job.command(name).description(description).argument("<job>", JOB));
  define(
    invocation,
    withNeeds(onTasks("retry", "run failed tasks again, then what was cancelled for their sake")),
    {
      examples: ["allot job retry last", "allot job retry 12 --task 3,7 --time-limit 4h --mem 8G"],
      load: async () => (await load()).retryJob,
    },
  );
  define(invocation, onTasks("requeue", "stop running tasks and queue them again, at no retry"), {
    examples: ["allot job requeue last", "allot job requeue 12 --task 3"],
    load: async () => (await load()).requeueJob,
  });
  define(
    invocation,
    onTasks("signal", "send a signal to running tasks")
      .argument("<signal>", "like USR1, SIGUSR1 or 10")
      .option("--all-processes", "to every process of a task, and not only its first"),
    {
      examples: ["allot job signal last USR1", "allot job signal 12 INT --task 3"],
      load: async () => (await load()).signalJob,
    },
  );
}
