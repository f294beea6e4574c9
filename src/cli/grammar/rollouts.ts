import type { Command } from "commander";
import { collect, define, type Invocation } from "./common.ts";

export const WAIT_FOR_ROLLOUT = "wait until all instances are replaced; exit 1 if that fails";

/** `about` describes the argument that names a job. */
export function addRollouts(job: Command, invocation: Invocation, about: string): void {
  const load = () => import("../commands/rollouts.ts");
  define(
    invocation,
    job
      .command("rollback")
      .description("take an application back to its version before")
      .argument("<job>", about)
      .option("--wait", WAIT_FOR_ROLLOUT),
    { examples: ["allot job rollback 14 --wait"], load: async () => (await load()).rollBackJob },
  );
  define(
    invocation,
    job
      .command("restart")
      .description("restart an application's services, an instance at a time")
      .argument("<job>", about)
      .option("--component <name>", "only this one")
      .option("--task <indices>", "only these instances, like 0,2", collect)
      .option("--wait", WAIT_FOR_ROLLOUT),
    {
      examples: ["allot job restart 14", "allot job restart 14 --component web --task 0 --wait"],
      load: async () => (await load()).restartJob,
    },
  );
}
