/** The part of a submission that ties its task to a client: input, or a framework's id. */
import * as z from "zod";
import { nameSchema } from "../protocol/demand.ts";
import { type JobSpec, taskCount } from "../protocol/job-spec.ts";
import { HttpError } from "./errors.ts";
import { flag, integer } from "./words.ts";

/** What the kernel can store of a terminal's size. */
const MAX_TERMINAL_SIDE = 65_535;

export const terminalQuery = {
  rows: integer(1, MAX_TERMINAL_SIDE).optional(),
  columns: integer(1, MAX_TERMINAL_SIDE).optional(),
};

export const attachmentQuery = z.strictObject({
  stdin: flag.optional(),
  ...terminalQuery,
  framework: nameSchema.optional(),
});

export function sizeOf(query: { rows?: number | undefined; columns?: number | undefined }) {
  const { rows, columns } = query;
  if (rows !== undefined && columns !== undefined) return { rows, columns };
  if (rows === undefined && columns === undefined) return undefined;
  throw new HttpError("invalid", "a terminal needs both rows and columns");
}

export function attach(spec: JobSpec, query: z.infer<typeof attachmentQuery>): JobSpec {
  const { framework } = query;
  const terminal = sizeOf(query);
  const hasInput = query.stdin || terminal !== undefined;
  if (!hasInput && framework === undefined) return spec;
  const [main, second] = spec.components;
  if (!main || second || spec.type || (hasInput && taskCount(main) > 1)) {
    const what = hasInput ? "input is for a job of one task" : "a scheduler is one component";
    throw new HttpError("invalid", `${what}, with no type`);
  }
  if (terminal && (main.stdout || main.stderr)) {
    throw new HttpError("invalid", "a terminal's output cannot go to stdout or stderr files");
  }
  if (framework === "batch" || framework === "apps") {
    throw new HttpError("invalid", `${framework} is a built-in framework: choose another id`);
  }
  const attached = {
    ...main,
    ...(hasInput && { stdin: terminal ? { terminal } : {} }),
    ...(framework !== undefined && { framework }),
  };
  return { ...spec, components: [attached] };
}
