import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

export function addBackupCommands(program: Command, invocation: Invocation): void {
  const load = () => import("../commands/backup.ts");
  define(
    invocation,
    program
      .command("backup")
      .description("save this machine's cluster to a file, while it runs or not")
      .argument("<file>", "a new file"),
    {
      examples: ["allot backup allot-$(date +%F).tar.gz"],
      local: true,
      load: async () => (await load()).backup,
    },
  );
  define(
    invocation,
    program
      .command("restore")
      .description("load a backup into an empty cluster that is not running")
      .argument("<file>", "from `allot backup`")
      .option("--key <file>", "your copy of the old cluster's store.key, for secrets and variables")
      .option("--embedded", "make the new cluster an embedded one"),
    {
      examples: ["allot restore allot.tar.gz && allot up"],
      local: true,
      load: async () => (await load()).restore,
    },
  );
  define(
    invocation,
    program
      .command("repair")
      .description("accept the loss in a damaged store, and go on with what is left"),
    {
      examples: ["allot down; allot repair && allot up"],
      local: true,
      load: async () => (await load()).repair,
    },
  );
}
