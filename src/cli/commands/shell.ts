import { InputError } from "../../job-file/errors.ts";
import type { Invocation } from "../grammar/common.ts";
import { loginShell } from "../login-shell.ts";
import { runJob } from "../running.ts";
import { terminalVariables } from "../terminal.ts";
import { type JobFlags, readTypedJob } from "../typed-job.ts";

/** The user's own shell need not be in an image. */
const IMAGE_SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

export async function shell(
  operands: string[],
  flags: JobFlags,
  invocation: Invocation,
): Promise<number> {
  if (operands.length > (invocation.verbatim?.length ?? 0)) {
    throw new InputError(`a command goes after --, as in: allot shell -- ${operands[0]}`);
  }
  const isBare = operands.length === 0;
  const command = isBare ? (flags.image ? IMAGE_SHELL : [loginShell()]) : operands;
  const env = [
    ...Object.entries(terminalVariables()).map(([name, value]) => `${name}=${value}`),
    ...(flags.image ? [] : [`SHELL=${loginShell()}`]),
    ...((flags.env as string[] | undefined) ?? []),
  ];
  const typed = { ...(isBare && { name: "shell" }), ...flags, env, interactive: true };
  const job = await readTypedJob(command, typed, { ...invocation, verbatim: command });
  return runJob(job, flags, "terminal");
}
