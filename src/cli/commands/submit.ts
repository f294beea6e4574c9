import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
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
  const { id } = await api.submit(job);
  await (flags.json ? printJson({ id }) : printLines(id));
  const why = await Promise.race([api.why(id).catch(() => undefined), sleep(WARNING_TIMEOUT_MS)]);
  if (why?.impossible) notice(whyItWaits(id, why));
}
