import { InputError } from "../../job-file/errors.ts";
import type { Overlap, Schedule } from "../../protocol/schedules.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { localTime, plural } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";
import type { Invocation } from "../grammar/common.ts";
import { type JobFlags, readTypedJob } from "../typed-job.ts";

type Flags = CommonFlags & { readonly user?: string };

const COLUMNS: readonly Column<Schedule>[] = [
  { title: "NAME", cell: (one) => one.name },
  { title: "USER", cell: (one) => one.user, shrinks: true },
  { title: "CRON", cell: (one) => one.cron, shrinks: true },
  { title: "ZONE", cell: (one) => one.tz, shrinks: true },
  { title: "NEXT", cell: nextOf },
  { title: "LAST JOB", cell: (one) => one.lastJob },
  { title: "SKIPPED", cell: (one) => one.skipped || null, optional: true },
  {
    title: "NOTE",
    cell: ({ lastSkip }) => lastSkip && `skipped: ${lastSkip.reason}`,
    optional: true,
    shrinks: true,
  },
];

function nextOf({ onHold, nextAt }: Schedule): string | null {
  return onHold ? "on hold" : nextAt && localTime(nextAt);
}

export async function addSchedule(
  [name = "", cron = "", ...operands]: string[],
  flags: JobFlags & { readonly tz?: string; readonly overlap: Overlap },
  invocation: Invocation,
): Promise<void> {
  if (!/\s|^@/.test(cron)) {
    throw new InputError("put the cron pattern's fields in one pair of quotes, like '30 2 * * *'");
  }
  const command = `${invocation.command} NAME CRON`;
  const job = await readTypedJob(operands, flags, { ...invocation, command });
  const { tz, overlap } = flags;
  const added = await (await connect(flags)).addSchedule(name, { cron, tz, overlap }, job);
  if (flags.json) return printJson(added);
  return printLines(`schedule ${name} is added, and first runs at ${nextOf(added)}`);
}

export async function listSchedules(_: string[], flags: Flags): Promise<void> {
  const schedules = (await connect(flags)).listSchedules(flags.user);
  await printList(schedules, COLUMNS, { json: flags.json, none: "no schedules" });
}

export async function removeSchedule([name = ""]: string[], flags: Flags): Promise<void> {
  const removed = await (await connect(flags)).removeSchedule(name, flags.user);
  await (flags.json ? printJson(removed) : printLines(`schedule ${name} is removed`));
}

export async function releaseSchedules(
  names: string[],
  flags: Flags & { readonly all?: true },
): Promise<void> {
  if (names.length > 0 === (flags.all === true))
    throw new InputError("name schedules, or give --all");
  const api = await connect(flags);
  let released = 0;
  for (const name of flags.all ? [undefined] : names)
    released += (await api.releaseSchedules({ name, user: flags.user })).released;
  if (flags.json) return printJson({ released });
  return printLines(`released ${plural(released, "schedule")}`);
}
