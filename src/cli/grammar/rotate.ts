import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

const code = () => import("../commands/rotate.ts");

export function addRotate(program: Command, invocation: Invocation): void {
  const rotate = program.command("rotate").description("replace the cluster's keys while jobs run");
  const keys = [
    ["ca", "replace the authority, and every certificate"],
    ["bus", "replace the bus's secret, and every service's credentials"],
  ] as const;
  for (const [key, description] of keys) {
    define(
      invocation,
      rotate
        .command(key)
        .description(`${description}; run it again if it was cut off`)
        .option("--force", "go on without agents and schedulers that do not take the new key"),
      { examples: [`allot rotate ${key}`], load: async () => (await code()).rotate(key) },
    );
  }
  define(
    invocation,
    rotate.command("status").description("say who has not taken the newest keys"),
    {
      examples: ["allot rotate status"],
      load: async () => (await code()).showRotations,
    },
  );
}
