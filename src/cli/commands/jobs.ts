import { hasEnded } from "../../api/wire.ts";
import { AllotError } from "../../client/errors.ts";
import { formatBegin, parseBegin } from "../../job-file/begin.ts";
import { InputError } from "../../job-file/errors.ts";
import { formatResourceList, parseInteger } from "../../job-file/units.ts";
import type { Inference } from "../../protocol/applications.ts";
import { MAX_TASKS_PER_JOB } from "../../protocol/job-spec.ts";
import { JOB_STATES } from "../../protocol/states.ts";
import { formatDuration } from "../../protocol/time.ts";
import type { Component, Job } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { describeSuggestion, describeUse } from "../display/request.ts";
import { describeRollout, describeVersions } from "../display/rollouts.ts";
import { notice, printJson, printLines, write } from "../display/streams.ts";
import { type Column, printFacts, printNewest } from "../display/table.ts";
import * as words from "../display/words.ts";
import { EXIT, exitCodeOf } from "../exit.ts";
import { type CommonFlags, oneOf, readFlag } from "../flags.ts";
import {
  cancelMatching,
  cancelTasks,
  type NeedFlags,
  readNeeds,
  type TaskFlags,
} from "./controls.ts";
import { followRollout, printPlan, type RolloutFlags } from "./rollouts.ts";

const JOB_COLUMNS: readonly Column<Job>[] = [
  { title: "ID", cell: (job) => job.id },
  { title: "NAME", cell: (job) => job.name, shrinks: true },
  { title: "STATE", cell: stateOf, style: words.stateStyle },
  { title: "DONE", cell: (job) => `${words.endedTasks(job)}/${words.totalTasks(job)}` },
  { title: "FAILED", cell: ({ counts }) => counts.failed + counts.lost || null, optional: true },
  { title: "USER", cell: (job) => job.user, shrinks: true },
  { title: "ROLE", cell: (job) => job.role, shrinks: true },
  { title: "TIME", cell: words.runTime },
  { title: "SUBMITTED", cell: (job) => words.localTime(job.submittedAt) },
];

function stateOf({ state, onHold }: Job): string {
  return onHold ? `${state} (on hold)` : state;
}

export async function listJobs(
  _: string[],
  flags: CommonFlags & { user?: string; state?: string; all?: boolean },
): Promise<void> {
  const state = readFlag("--state", flags.state, oneOf(JOB_STATES));
  const api = await connect(flags);
  const { user, json, all } = flags;
  const none = state || user !== undefined ? "no such jobs" : "no jobs yet";
  const options = { json, all, none, older: "there are older jobs" };
  await printNewest((limit) => api.listJobs({ user, state, limit }), JOB_COLUMNS, options);
}

export async function showJob([id = ""]: string[], flags: CommonFlags): Promise<void> {
  const job = await (await connect(flags)).showJob(id);
  if (flags.json) return printJson(job);
  return printFacts([
    ["Job", job.id],
    ["Name", job.name],
    ["State", stateOf(job) + words.remark(job), words.stateStyle(job)],
    ["Type", describeType(job)],
    ["Version", describeVersions(job)],
    ["Rollout", describeRollout(job)],
    ["Tasks", words.tally(job)],
    ["Borrowing", describeBorrowing(job)],
    ["User", job.user],
    ["Role", job.shared ? `${job.role}, with which it is shared` : job.role],
    ["Parent", job.ancestors ? `job ${job.ancestors[0]}` : null],
    ["Priority", job.priority === 0 ? null : String(job.priority)],
    ["Submitted", words.localTime(job.submittedAt)],
    ["Begins", job.beginAt ? words.localTime(job.beginAt) : null],
    ["Started", job.startedAt && words.localTime(job.startedAt)],
    ["Ended", job.endedAt && words.localTime(job.endedAt)],
    ["Time", words.runTime(job)],
    ...job.components.flatMap((component) => [
      ["Component", describeComponent(component)] as const,
      ["", commandOf(component)] as const,
      ["Route", describeRoute(component)] as const,
      ["Used", describeUse(component)] as const,
      ["Suggested", describeSuggestion(component)] as const,
    ]),
    ...(job.inferred?.calls ?? []).map(
      (call, at) => [at ? "" : "Calls", describeCall(call)] as const,
    ),
    ["Evidence", job.inferred?.evidence || null],
  ]);
}

function describeBorrowing({ borrowing }: Job): string | null {
  if (!borrowing) return null;
  const { running, frozen, outgrown } = borrowing;
  const parts = [
    running && `${running} running on held CPUs`,
    frozen && `${frozen} frozen for other work`,
    outgrown && `${outgrown} frozen for lack of memory`,
  ];
  return parts.filter(Boolean).join(", ");
}

function describeType({ type, inferred }: Job): string | null {
  if (!inferred) return type ?? null;
  if (inferred.type === null) return `auto, placed as ${type}; its traffic has not told yet`;
  return `auto, found to be ${inferred.type}${inferred.type === type ? "" : `; placed as ${type}`}`;
}

function describeRoute({ route }: Component): string | null {
  return route ? `${route.host}, to its port ${route.port}` : null;
}

function describeCall({ from, to, bytes, exchanges, connections }: Inference["calls"][0]): string {
  const traffic = `${words.size(bytes)} in ${words.plural(Math.round(exchanges), "exchange")}`;
  return `${from} -> ${to}: ${traffic}, over ${words.plural(connections, "connection")}`;
}

function describeComponent(component: Component): string {
  const { name, tasks, gang, ranks, whole, resources, timeLimitMs } = component;
  const members = ranks === undefined ? words.plural(tasks, "task") : words.plural(ranks, "rank");
  const count = `${gang ? "a gang of " : ""}${members}`;
  const more = whole ? ` and all ${whole === "mem" ? "the memory" : "else"} of its agent` : "";
  const limit = timeLimitMs === null ? "" : `, for at most ${formatDuration(timeLimitMs)}`;
  return `${name}: ${count} with ${formatResourceList(resources)}${more}${limit}`;
}

/** Null for another user's, and for an image's own. */
function commandOf({ command, stdout, stderr }: Component): string | null {
  const line = [
    words.commandLine(command),
    stdout && `> ${stdout}`,
    stderr && (stderr === stdout ? "2>&1" : `2> ${stderr}`),
  ].filter(Boolean);
  return line.length > 0 ? `  ${line.join(" ")}` : null;
}

export async function cancelJobs(
  ids: string[],
  flags: TaskFlags & { user?: string; name?: string; state?: string },
): Promise<number> {
  const isFiltered = (flags.user ?? flags.name ?? flags.state) !== undefined;
  if (ids.length > 0 === isFiltered)
    throw new InputError("name jobs, or choose them with --user, --name or --state");
  if (!flags.task && !isFiltered) return changeEach(ids, flags, "cancelJob", cancellation);
  await (flags.task ? cancelTasks(ids, flags) : cancelMatching(flags));
  return EXIT.done;
}

export function holdJobs(ids: string[], flags: CommonFlags): Promise<number> {
  return changeEach(ids, flags, "holdJob", ({ id }) => `job ${id} is on hold`);
}

export async function releaseJobs(
  ids: string[],
  flags: CommonFlags & { all?: true },
): Promise<number> {
  if (ids.length > 0 === (flags.all === true)) throw new InputError("name jobs, or give --all");
  if (!flags.all) return changeEach(ids, flags, "releaseJob", ({ id }) => `job ${id} is released`);
  const result = await (await connect(flags)).releaseAllJobs();
  const line = `released ${words.plural(result.released, "job")}`;
  await (flags.json ? printJson(result) : printLines(line));
  return EXIT.done;
}

/** One job that cannot be changed does not spare the others. */
async function changeEach(
  ids: string[],
  flags: CommonFlags,
  change: "cancelJob" | "holdJob" | "releaseJob",
  describe: (job: Job) => string,
): Promise<number> {
  const api = await connect(flags);
  const jobs: Job[] = [];
  let exitCode: number = EXIT.done;
  for (const id of ids) {
    try {
      const job = await api[change](id);
      jobs.push(job);
      if (!flags.json) await printLines(describe(job));
    } catch (error) {
      if (!(error instanceof AllotError) || error.code === "unreachable") throw error;
      notice(error.message);
      exitCode = Math.max(exitCode, exitCodeOf(error));
    }
  }
  if (flags.json) await printJson(jobs);
  return exitCode;
}

function cancellation({ id, state }: Job): string {
  if (state === "cancelled") return `job ${id} is cancelled`;
  return hasEnded(state) ? `job ${id} had already ${state}` : `job ${id} is stopping`;
}

export async function updateJob(
  [id = "", path]: string[],
  flags: RolloutFlags & NeedFlags & { priority?: string; begin?: string; dryRun?: true },
): Promise<number> {
  const { MIN_SAFE_INTEGER: min, MAX_SAFE_INTEGER: max } = Number;
  const priority = readFlag("--priority", flags.priority, (text) => parseInteger(text, min, max));
  const begin = readFlag("--begin", flags.begin, (text) => formatBegin(parseBegin(text)));
  const { needs, changes: ofNeeds } = readNeeds(flags);
  const changes = [
    ...(path === undefined ? [] : [`begun to roll to ${path}`]),
    ...(priority === undefined ? [] : [`priority ${priority}`]),
    ...(begin === undefined ? [] : ["a new begin time"]),
    ...ofNeeds,
  ];
  if (changes.length === 0) {
    throw new InputError("nothing to change: give a file, or a flag such as --time-limit");
  }
  if (path === undefined && (flags.wait || flags.dryRun))
    throw new InputError(
      `${flags.wait ? "--wait" : "--dry-run"} needs an application's new job file`,
    );
  if (flags.dryRun && (flags.wait || changes.length > 1))
    throw new InputError("--dry-run takes a file, and no other flag");
  const file =
    path === undefined ? undefined : await (await import("../typed-job.ts")).readFileJob(path);
  const api = await connect(flags);
  if (file && flags.dryRun) return printPlan(await api.services.planRoll(id, file), flags);
  let job = file ? await api.services.roll(id, file) : undefined;
  if (!job || changes.length > 1) {
    job = await api.updateJob(job?.id ?? id, { priority, begin, ...needs });
  }
  const line = `job ${job.id} has ${changes.join(" and ")}`;
  if (file) return followRollout(api, job, line, flags);
  await (flags.json ? printJson(job) : printLines(line));
  return EXIT.done;
}

export async function scaleJob(
  [id = "", component = "", typed]: string[],
  flags: CommonFlags,
): Promise<void> {
  const count = readFlag("the count", typed, (n) => parseInteger(n, 0, MAX_TASKS_PER_JOB)) ?? 0;
  const job = await (await connect(flags)).scaleJob(id, component, count);
  const line = `job ${job.id} is scaling ${component} to ${words.plural(count, "instance")}`;
  await (flags.json ? printJson(job) : printLines(line));
}

export async function exportJobs(_: string[], flags: CommonFlags): Promise<void> {
  for await (const bytes of (await connect(flags)).exportJobs()) {
    if (!(await write(process.stdout, bytes))) return;
  }
}
