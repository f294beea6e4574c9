import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../../client/api.ts";
import { newKey } from "../../client/keys.ts";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { outcome } from "../display/words.ts";
import { whyItWaits } from "../following.ts";
import type { Invocation } from "../grammar/common.ts";
import { type JobFlags, readTypedJob } from "../typed-job.ts";

/** The job is stored by then, so a master that is away must not hold up or fail the command. */
const WARNING_TIMEOUT_MS = 3000;

export async function submit(
  operands: string[],
  flags: JobFlags,
  invocation: Invocation,
): Promise<void> {
  const job = await readTypedJob(operands, flags, invocation);
  const api = await connect(flags);
  const key = newKey();
  const checked = await api.submitIfPossible(job, key);
  const { id } = checked ?? (await api.submit(job, key));
  await (flags.json ? printJson({ id }) : printLines(id));
  const follows = Array.isArray(job.after) && job.after.length > 0;
  if (checked && !follows) return;
  const warning = await Promise.race([warningFor(api, id, follows), sleep(WARNING_TIMEOUT_MS)]);
  if (warning) notice(warning);
}

async function warningFor(api: Api, id: string, follows: boolean): Promise<string | undefined> {
  try {
    const job = follows ? await api.showJob(id) : undefined;
    if (job?.state === "cancelled") return outcome(job);
    const why = await api.why(id);
    return why.impossible ? whyItWaits(id, why) : undefined;
  } catch {
    return undefined;
  }
}
