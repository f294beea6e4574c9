import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

export function addUsers(user: Command, invocation: Invocation): void {
  define(
    invocation,
    user
      .command("remove")
      .description(
        "revoke their tokens, and end all their jobs, services, schedules and frameworks",
      )
      .argument("<name>", "as in `allot token list`")
      .option("--purge", "also delete their secrets and volumes"),
    {
      examples: ["allot user remove ann", "allot user remove ann --purge"],
      load: async () => (await import("../commands/users.ts")).removeUser,
    },
  );
}
