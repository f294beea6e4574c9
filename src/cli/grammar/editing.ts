import { Argument, type Command } from "commander";
import { printJson, write } from "../display/streams.ts";
import { define, type Invocation } from "./common.ts";

export function addEditingCommands(program: Command, invocation: Invocation): void {
  program.commandsGroup("Your shell and editor:");
  const completion = program
    .command("completion")
    .description("print the script that makes Tab complete commands, flags, jobs and names")
    .addArgument(new Argument("<shell>", "your shell").choices(["bash", "zsh"]));
  define(invocation, completion, {
    examples: ["source <(allot completion bash)", "source <(allot completion zsh)"],
    json: false,
    local: true,
    load: async () => {
      const { BASH, ZSH } = await import("../completion/scripts.ts");
      return async ([shell]) => void (await write(process.stdout, shell === "zsh" ? ZSH : BASH));
    },
  });
  define(invocation, program.command("schema").description("print the JSON Schema of job files"), {
    examples: ["allot schema > job.schema.json"],
    json: false,
    local: true,
    load: async () => {
      const { jobFileSchema } = await import("../../job-file/schema.ts");
      return () => printJson(jobFileSchema());
    },
  });
  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words: string[]) => {
      await (await import("../completion/complete.ts")).printCompletions(program, words);
    });
}
