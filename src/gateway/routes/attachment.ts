/** The part of a submission that ties its task to a client, whose input it reads. */
import * as z from "zod";
import { type JobSpec, taskCount } from "../../protocol/job-spec.ts";
import { HttpError } from "../http/errors.ts";
import { flag, integer } from "../http/words.ts";

/** What the kernel can store of a terminal's size. */
const MAX_TERMINAL_SIDE = 65_535;

export const terminalQuery = {
  rows: integer(1, MAX_TERMINAL_SIDE).optional(),
  columns: integer(1, MAX_TERMINAL_SIDE).optional(),
};

export const attachmentQuery = z.strictObject({
  stdin: flag.optional(),
  ...terminalQuery,
});

export function sizeOf(query: { rows?: number | undefined; columns?: number | undefined }) {
  const { rows, columns } = query;
  if (rows !== undefined && columns !== undefined) return { rows, columns };
  if (rows === undefined && columns === undefined) return undefined;
  throw new HttpError("invalid", "a terminal needs both rows and columns");
}

export function attach(spec: JobSpec, query: z.infer<typeof attachmentQuery>): JobSpec {
  const terminal = sizeOf(query);
  if (!query.stdin && !terminal) return spec;
  const [main, second] = spec.components;
  // A Slurm script runs once, however many nodes it has.
  const runsOnce = main && (taskCount(main) === 1 || (main.slurm && main.gang));
  if (!runsOnce || second || spec.type) {
    throw new HttpError("invalid", "input is for a job of one task, with no type");
  }
  if (terminal && (main.stdout || main.stderr)) {
    throw new HttpError("invalid", "a terminal's output cannot go to stdout or stderr files");
  }
  return { ...spec, components: [{ ...main, stdin: terminal ? { terminal } : {} }] };
}
