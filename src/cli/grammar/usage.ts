import { type Command, Option } from "commander";
import { define, type Invocation } from "./common.ts";

export function addUsage(program: Command, invocation: Invocation): void {
  define(
    invocation,
    program
      .command("top")
      .description("show the CPUs, memory and GPUs that running tasks use, busiest first")
      .argument("[job]", "only this job's tasks")
      .option("--user <name>", "only this user's tasks")
      .option("--once", "on a terminal too, print one table and exit"),
    {
      examples: ["allot top", "allot top last", "allot top --user ann --json"],
      load: async () => (await import("../commands/top.ts")).showTop,
    },
  );
  define(
    invocation,
    program
      .command("usage")
      .description("show CPU-, memory- and GPU-hours, allocated and really used")
      .option("--since <date>", "from this day in UTC, like 2025-03-01 (default: all that is kept)")
      .option("--until <date>", "up to the start of this day, which is left out (default: now)")
      .addOption(
        new Option("--by <group>", "a line for each").choices(["user", "role"]).default("user"),
      ),
    {
      examples: [
        "allot usage",
        "allot usage --since 2025-03-01 --by role",
        "allot usage --since 2025-03-01 --until 2025-04-01",
      ],
      load: async () => (await import("../commands/usage.ts")).showUsage,
    },
  );
}
