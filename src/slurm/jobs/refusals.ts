/** Slurm's words for why it does not act on a job. Tools look for them. */
import { AllotError } from "../../client/errors.ts";

export const NO_SUCH_JOB = "Invalid job id specified";
export const NO_SUCH_NODES = "Requested node configuration is not available";
const DENIED = "Access/permission denied";

/** Throws anything that is no refusal of this one job, such as a cluster that does not answer. */
export function refusalOf(error: unknown): string {
  if (!(error instanceof AllotError) || error.code === "unreachable") throw error;
  if (error.code === "not-found") return NO_SUCH_JOB;
  return error.code === "unauthorized" ? DENIED : error.message;
}
