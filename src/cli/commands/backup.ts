import { localDir } from "../../client/locate.ts";
import * as backups from "../../services/backup/backup.ts";
import type { Held } from "../../services/backup/generation.ts";
import type { Lost } from "../../services/backup/keys.ts";
import { repairFolder } from "../../services/backup/repair.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { plural } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

const contents = ({ jobs, images }: backups.Summary): string =>
  `${plural(jobs, "job")} and ${plural(images, "image")}`;

export async function backup([file = ""]: string[], flags: CommonFlags): Promise<void> {
  const summary = await backups.backUp(localDir(), file);
  if (flags.json) return printJson(summary);
  await printLines(`saved ${contents(summary)} to ${file}`);
  if (summary.keyPath !== null)
    notice(`its secrets and variables need ${summary.keyPath}: keep a copy, apart from backups`);
}

export async function restore(
  [file = ""]: string[],
  flags: CommonFlags & { embedded?: true; key?: string },
): Promise<void> {
  const options = { isEmbedded: flags.embedded === true, keyFile: flags.key };
  const summary = await backups.restore(localDir(), file, options);
  if (summary.lost !== null) tellOfLoss(summary.lost);
  if (flags.json) return printJson(summary);
  return printLines(
    `restored ${contents(summary)}, as of ${summary.takenAt}; now start the cluster`,
    ...howToRelease(summary.held),
  );
}

function tellOfLoss({ secrets, jobs, schedules, keyPath }: Lost): void {
  const gone = `${plural(secrets, "secret")} and jobs' variables are not restored`;
  const stuck = `${plural(jobs, "unended job")} and ${plural(schedules, "schedule")}`;
  notice(`the key is not at ${keyPath}, so ${gone}, and ${stuck} must be submitted again`);
  notice("to get them back, restore into an empty cluster with --key FILE");
}

export async function repair(_: string[], flags: CommonFlags): Promise<void> {
  const result = await repairFolder(localDir());
  if (flags.json) return printJson(result);
  const { damage, copy, cluster, agents } = result;
  if (copy === null) return printLines("nothing is damaged");
  // Without a new generation, the cluster still has the old agent under that name.
  const renewed = (name: string): string =>
    `agent ${name} starts as a new one, and what it ran is lost` +
    (cluster ? "" : `; first run \`allot agent remove ${name}\``);
  return printLines(
    ...damage,
    `a copy of all that was there is in ${copy}`,
    ...agents.map(renewed),
    ...(cluster
      ? [
          `kept ${plural(cluster.jobs, "job")}; now start the cluster`,
          ...howToRelease(cluster.held),
        ]
      : []),
  );
}

function howToRelease({ jobs, schedules, tokens }: Held): string[] {
  const lines = [
    jobs > 0 &&
      `on hold: ${plural(jobs, "job")}, which may have run or been cancelled since; ` +
        "see `allot job list`, then `allot job release JOB...` or `--all`",
    schedules > 0 &&
      `on hold: ${plural(schedules, "schedule")}, which may have been removed since; ` +
        "see `allot schedule list`, then `allot schedule release NAME...` or `--all`",
    tokens > 0 &&
      `on hold: ${plural(tokens, "token")}, which may have been revoked since; ` +
        "see `allot token list`, then `allot token release ID...` or `--all`",
  ];
  return lines.filter((line) => line !== false);
}
