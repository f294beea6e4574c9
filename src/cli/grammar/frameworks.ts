import type { Command } from "commander";
import { collect, define, type Invocation, withSettings } from "./common.ts";

export function addFrameworks(framework: Command, invocation: Invocation): void {
  define(
    invocation,
    withSettings(framework.command("start"), "framework")
      .description("run the scheduler of jobs and applications in the foreground")
      .argument("<name>", "the framework: batch"),
    {
      examples: ["allot framework start batch"],
      json: false,
      local: true,
      load: async () => (await import("../commands/services.ts")).startFramework,
    },
  );
  define(
    invocation,
    framework.command("list").description("list frameworks, with what each uses"),
    {
      examples: ["allot framework list"],
      load: async () => (await import("../commands/frameworks.ts")).listFrameworks,
    },
  );
  define(
    invocation,
    framework
      .command("spawn")
      .description("run your own scheduler on the cluster, and print its name")
      .argument("<file>", "an ES module whose default export is the scheduler's callbacks")
      .option("--name <name>", "a second copy of one name stands by (default: a new one)")
      .option("--role <role>", "whose share it uses (default: your user name)")
      .option("--cpus <n>", "for the scheduler itself (default: 0.1)")
      .option("--mem <size>", "for the scheduler itself")
      .option("--env <name[=value]>", "set a variable, or pass on your own", collect)
      .option("--executor <key=file>", "the module of a custom executor", collect)
      .option("--failover-timeout <duration>", "how long its tasks outlive it (default: 1d)"),
    {
      examples: ["allot framework spawn scheduler.mjs --name mine"],
      load: async () => (await import("../commands/spawn.ts")).spawn,
    },
  );
  define(
    invocation,
    framework
      .command("tasks")
      .description("list the tasks of a framework of yours")
      .argument("<name>", "its name or id"),
    {
      examples: ["allot framework tasks mine"],
      load: async () => (await import("../commands/frameworks.ts")).listTasks,
    },
  );
  define(
    invocation,
    framework
      .command("logs")
      .description("print the output of one of those tasks")
      .argument("<name>", "the framework's name or id")
      .argument("<task>", "the task's id")
      .option("-f, --follow", "go on until the task ends")
      .option("--tail <n>", "start from its last n lines"),
    {
      examples: ["allot framework logs mine task-7 --tail 20"],
      json: false,
      load: async () => (await import("../commands/frameworks.ts")).printLogs,
    },
  );
  define(
    invocation,
    framework
      .command("stop")
      .description("stop a user's framework, and its tasks")
      .argument("<name>", "its name or id"),
    {
      examples: ["allot framework stop mine"],
      load: async () => (await import("../commands/frameworks.ts")).stopFramework,
    },
  );
}
