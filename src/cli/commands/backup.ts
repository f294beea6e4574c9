import { localDir } from "../../client/locate.ts";
import * as backups from "../../services/backup/backup.ts";
import { printJson, printLines } from "../display/streams.ts";
import { plural } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

const contents = ({ jobs, images }: backups.Summary): string =>
  `${plural(jobs, "job")} and ${plural(images, "image")}`;

export async function backup([file = ""]: string[], flags: CommonFlags): Promise<void> {
  const summary = await backups.backUp(localDir(), file);
  return flags.json ? printJson(summary) : printLines(`saved ${contents(summary)} to ${file}`);
}

export async function restore(
  [file = ""]: string[],
  flags: CommonFlags & { embedded?: true },
): Promise<void> {
  const summary = await backups.restore(localDir(), file, flags.embedded === true);
  if (flags.json) return printJson(summary);
  return printLines(
    `restored ${contents(summary)}, as of ${summary.takenAt}; now start the cluster`,
  );
}
