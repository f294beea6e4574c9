import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

const WHOSE = "for an admin: another user's";

export function addVolumes(volume: Command, invocation: Invocation): void {
  const load = () => import("../commands/volumes.ts");
  define(
    invocation,
    volume
      .command("list")
      .description("list your volumes, and where they are")
      .option("--user <name>", WHOSE),
    { examples: ["allot volume list"], load: async () => (await load()).listVolumes },
  );
  define(
    invocation,
    volume
      .command("remove")
      .description("delete a volume that no job has, with all its data")
      .argument("<name>", "as in the job file")
      .option("--user <name>", WHOSE),
    { examples: ["allot volume remove pgdata"], load: async () => (await load()).removeVolume },
  );
}
