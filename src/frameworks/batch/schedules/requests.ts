/** Adds, lists, releases and removes schedules. */
import type { Turn } from "../../../actors/turn.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import type * as view from "../../../protocol/schedules.ts";
import { isoTime } from "../../../protocol/time.ts";
import { scheduleChart } from "../../../statecharts/schedule.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { isRepeated, ownedName, type Schedule, type Schedules } from "../state/schedules.ts";
import type { JobRecord } from "../stored/format.ts";
import { admit } from "../submitting/admission.ts";
import { MASTER_TOO_OLD, MAX_MOVED_PER_STEP, moveSchedule } from "./firing.ts";
import { timeAfter, timingProblem } from "./times.ts";

const MIB = 2 ** 20;
/** Schedules, and the size of their jobs. */
export const MAX_SCHEDULES_PER_USER = { count: 1000, bytes: 16 * MIB };
const MAX_SCHEDULES = { count: 10_000, bytes: 64 * MIB };
const MAX_LISTED = 200;
const MAX_SHOWN_WORDS = 20;
const MAX_SHOWN_WORD_CHARS = 100;

type Results = view.ScheduleResults;

export function answerAboutSchedules(
  turn: Turn,
  scheduler: Scheduler,
  request: RequestOf<keyof Results>,
): Answer<unknown> {
  switch (request.type) {
    case "addSchedule":
      return add(turn, scheduler, request);
    case "removeSchedule":
      return remove(scheduler, request);
    case "listSchedules":
      return { result: list(scheduler.table.schedules, request) };
    case "releaseSchedules":
      return release(turn, scheduler, request);
  }
}

/** For a record that the journal has no room for, as whoever asked is about to be refused. */
export function withdrawSchedule(scheduler: Scheduler, record: JobRecord): void {
  if (record.type !== "scheduleAdded") return;
  const { user, name, key } = record.schedule;
  const present = scheduler.table.schedules.all.get(ownedName(user, name));
  if (present?.key !== key) return;
  commit(scheduler, { type: "scheduleRemoved", user, name });
}

function add(
  turn: Turn,
  scheduler: Scheduler,
  request: RequestOf<"addSchedule">,
): Answer<view.Schedule> {
  const { schedules } = scheduler.table;
  const { user, name, key, tz, overlap } = request;
  const { wallMs } = turn;
  const present = schedules.all.get(ownedName(user, name));
  if (present?.key === key) return { result: show(present) };
  if (present) return refusal("conflict", `${user} has a schedule ${name}: remove it first`);
  if (isRepeated(schedules, request))
    return refusal("conflict", "a request with this key was carried out already");
  const { rights, state } = scheduler.driver;
  if (rights === null && state === "active") return refusal("conflict", MASTER_TOO_OLD);
  const timing = { cron: request.cron.trim(), tz };
  const problem = findProblem(request) ?? timingProblem(timing, wallMs);
  if (problem !== undefined) return refusal("invalid", problem);
  // Each run is admitted afresh, with the role's defaults and the image of its own day.
  const spec = { ...request.spec, name, role: request.spec.role ?? user };
  const admitted = admit(turn, scheduler, { user, key, spec });
  if ("refusal" in admitted) return admitted;
  const { bytes } = admitted.result;
  const full = whyFull(schedules, user, bytes);
  if (full !== undefined) return refusal("full", full);
  const schedule: Schedule = {
    ...{ user, name, key, ...timing, overlap, spec, bytes },
    progress: {
      state: scheduleChart.initial,
      plannedAt: wallMs,
      nextAt: timeAfter(timing, wallMs),
      spent: [],
      jobs: [],
      skipped: 0,
      lastSkip: null,
    },
  };
  commit(scheduler, { type: "scheduleAdded", schedule });
  return { result: show(schedule) };
}

function findProblem({ name, spec }: RequestOf<"addSchedule">): string | undefined {
  if (!/^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,62}$/u.test(name))
    return "a schedule's name is up to 63 letters, digits or, after the first, _ . -";
  if (spec.begin !== undefined) return "a schedule's job begins at its times, so it takes no begin";
  const { after, afterAny, afterFailure = [], afterEach = [], afterStart = [] } = spec;
  if ([after, afterAny, afterFailure, afterEach, afterStart].flat().length > 0)
    return "a schedule's job cannot wait for other jobs: make the steps components of one job";
  return undefined;
}

function whyFull({ all }: Schedules, user: string, bytes: number): string | undefined {
  const everyones = [...all.values()];
  const limits = [
    ["one user", everyones.filter((one) => one.user === user), MAX_SCHEDULES_PER_USER],
    ["the cluster", everyones, MAX_SCHEDULES],
  ] as const;
  for (const [who, some, max] of limits) {
    if (some.length >= max.count) return `${who} may have at most ${max.count} schedules`;
    if (some.reduce((sum, one) => sum + one.bytes, bytes) > max.bytes)
      return `${who} may have at most ${max.bytes / MIB} MiB of jobs in schedules`;
  }
  return undefined;
}

function notFound(user: string, name: string): Answer<never> {
  return refusal("not-found", `${user} has no schedule ${name}`);
}

function remove(
  scheduler: Scheduler,
  request: RequestOf<"removeSchedule">,
): Answer<Results["removeSchedule"]> {
  const { schedules } = scheduler.table;
  const { user, name, key } = request;
  if (isRepeated(schedules, request)) return { result: { name } };
  if (!schedules.all.has(ownedName(user, name))) return notFound(user, name);
  commit(scheduler, { type: "scheduleRemoved", user, name, key });
  return { result: { name } };
}

/** Releases some. The gateway asks again until none is left. */
function release(
  turn: Turn,
  scheduler: Scheduler,
  { user, name, roles }: RequestOf<"releaseSchedules">,
): Answer<Results["releaseSchedules"]> {
  const named = [...scheduler.table.schedules.all.values()].filter(
    (one) => one.user === (user ?? one.user) && one.name === (name ?? one.name),
  );
  const allowed = named.filter(({ spec }) => roles?.includes(spec.role) ?? true);
  if (name !== undefined && allowed.length === 0) {
    if (named[0] === undefined) return notFound(user ?? "", name);
    return refusal("forbidden", `${user} may not use the role ${named[0].spec.role}`);
  }
  const held = allowed.filter(({ progress }) => progress.state === "onHold");
  const some = held.slice(0, MAX_MOVED_PER_STEP);
  for (const schedule of some) moveSchedule(turn, scheduler, schedule, { type: "release" });
  return { result: { released: some.length } };
}

function list(
  { all }: Schedules,
  { ofUser, cursor = "", limit }: RequestOf<"listSchedules">,
): Results["listSchedules"] {
  const ids = [...all.keys()].filter(
    (id) => id > cursor && (ofUser === undefined || all.get(id)?.user === ofUser),
  );
  const page = ids.sort().slice(0, Math.min(limit, MAX_LISTED));
  return {
    schedules: page.map((id) => show(all.get(id) as Schedule)),
    cursor: page.length < ids.length ? (page.at(-1) as string) : null,
  };
}

function show({ name, user, cron, tz, overlap, spec, progress }: Schedule): view.Schedule {
  const { nextAt, jobs, skipped, lastSkip } = progress;
  const onHold = progress.state === "onHold";
  const words = spec.components[0]?.command.slice(0, MAX_SHOWN_WORDS) ?? [];
  return {
    ...{ name, user, role: spec.role, cron, tz, overlap },
    command: words.map((word) => word.slice(0, MAX_SHOWN_WORD_CHARS)),
    onHold,
    nextAt: onHold || nextAt === null ? null : isoTime(nextAt),
    lastJob: jobs.at(-1)?.toString() ?? null,
    skipped,
    lastSkip: lastSkip && { at: isoTime(lastSkip.at), reason: lastSkip.reason },
  };
}
