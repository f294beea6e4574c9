import { parseInteger } from "../../job-file/units.ts";
import { connect } from "../connect.ts";
import { ProgressBar } from "../display/progress.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import { copyOutput } from "../following.ts";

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
  await copyOutput(api.logs(id, filter), new ProgressBar());
}
