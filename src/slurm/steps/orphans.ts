/** Ends the step of an srun that was killed, which can no longer do so itself. */
import { spawn } from "node:child_process";
import { closeStep } from "../../client/step.ts";
import { connect } from "../invocation.ts";
import { type JobTasks, placesOf } from "./allocation.ts";

export const ORPHAN_VARIABLE = "ALLOT_ORPHANED_STEP";

interface Orphan extends JobTasks {
  readonly step: string;
}

/**
 * A shell waits for this process's end of a pipe to close, and then runs srun once more, with the
 * variable set. Returns what calls that off.
 */
export function watchOver(orphan: Orphan): () => void {
  const again = [process.execPath, process.argv[1] ?? ""];
  const watcher = spawn("/bin/sh", ["-c", 'read -r _; exec "$@"', "srun", ...again], {
    env: { ...process.env, [ORPHAN_VARIABLE]: JSON.stringify(orphan) },
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  // Without it, the step still ends once its executors miss their client.
  watcher.on("error", () => {});
  return () => void watcher.kill("SIGKILL");
}

export async function closeOrphan(described: string): Promise<void> {
  const orphan = JSON.parse(described) as Orphan;
  const api = await connect();
  const places = (await placesOf(api, orphan)).places.map(({ place }) => place);
  const remains = { step: orphan.step, keepers: places.slice(0, 1), others: places.slice(1) };
  await closeStep(api.steps(orphan.job), remains);
}
