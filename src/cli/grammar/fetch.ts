import type { Command } from "commander";
import { collect, define, type Invocation } from "./common.ts";

export function addFetch(program: Command, invocation: Invocation): void {
  const fetch = program
    .command("fetch")
    .description("copy here the files that a job's tasks kept with --collect")
    .argument("<job>", 'a job\'s id or name, or "last" for your latest')
    .argument("[dir]", "where to; with several tasks, DIR/COMPONENT/INDEX/ (default: here)")
    .option("--task <indices>", "only these, like 3,7 or 10-20", collect)
    .option("--remove", "then remove them from the cluster, which frees your quota");
  define(invocation, fetch, {
    examples: ["allot fetch last results", "allot fetch 12 --task 7"],
    load: async () => (await import("../commands/fetch.ts")).fetchFiles,
  });
}
