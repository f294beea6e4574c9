import { parseJob } from "../../job-file/job.ts";
import { taskCount } from "../../protocol/job-spec.ts";
import type { Invocation } from "../grammar/common.ts";
import { runJob } from "../running.ts";
import { type JobFlags, readTypedJob } from "../typed-job.ts";

export async function run(
  operands: string[],
  flags: JobFlags,
  invocation: Invocation,
): Promise<number> {
  const job = await readTypedJob(operands, flags, invocation);
  const [main, second] = job.interactive ? parseJob(job).components : [];
  return runJob(job, flags, main && !second && taskCount(main) === 1 ? "stdin" : "none");
}
