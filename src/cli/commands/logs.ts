import { parseInteger } from "../../job-file/units.ts";
import type { Job } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { ProgressBar } from "../display/progress.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import { copyOutput } from "../following.ts";

const MAX_FILES_SHOWN = 4;

interface LogFlags extends CommonFlags {
  readonly follow?: boolean;
  readonly tail?: string;
  readonly task?: string;
  readonly component?: string;
}

export async function logs([id = ""]: string[], flags: LogFlags): Promise<void> {
  const count = (text: string) => parseInteger(text, 0, Number.MAX_SAFE_INTEGER);
  const filter = {
    follow: flags.follow,
    tail: readFlag("--tail", flags.tail, count),
    task: readFlag("--task", flags.task, count),
    component: flags.component,
  };
  const api = await connect(flags);
  // Given no progress, the bar only keeps notices off the task's unfinished lines.
  const bar = new ProgressBar();
  let isTold = false;
  await copyOutput(api.logs(id, filter), bar, (job) => {
    if (isTold) return;
    isTold = true;
    const files = filesOf(job, flags.component);
    if (files.length > 0) bar.notice(`job ${job.id} writes its output to ${files.join(", ")}`);
  });
}

/** What goes to a file is in no log, and silence would look like a job that printed nothing. */
function filesOf({ components }: Job, only: string | undefined): string[] {
  const paths = components
    .filter(({ name }) => only === undefined || name === only)
    // A program that reads the job's stderr gets those bytes alone.
    .filter(({ stderr }) => stderr !== undefined || process.stderr.isTTY)
    .flatMap(({ stdout, stderr }) => [stdout ?? [], stderr ?? []].flat());
  const files = [...new Set(paths)];
  const hidden = files.splice(MAX_FILES_SHOWN).length;
  return hidden > 0 ? [...files, `and ${hidden} more`] : files;
}
