/** The schedules of the table. Like its jobs, they change only by records. */
import { keepNewest } from "../../../protocol/collections.ts";
import { advance } from "../../../statecharts/chart.ts";
import { scheduleChart } from "../../../statecharts/schedule.ts";
import type { JobRecord, RecordOf, StoredSnapshot } from "../stored/format.ts";

/** Of the latest additions and removals, so that a late copy of a request undoes nothing. */
const MAX_KEYS = 10_000;
/** No client can send such a key, as a header holds no line break. */
const RUN_KEY_PREFIX = "schedule\n";

export type Schedule = RecordOf<"scheduleAdded">["schedule"];
export type Progress = Schedule["progress"];

export interface Schedules {
  /** By `ownedName`. */
  readonly all: Map<string, Schedule>;
  readonly keys: Map<string, true>;
  /** While the wall clock is between these, no schedule has anything to do. Null if not known. */
  quiet: { readonly from: number; readonly until: number } | null;
}

/** Each user has names, and keys, of their own. Users' names hold no space. */
export function ownedName(user: string, name: string): string {
  return `${user} ${name}`;
}

export function isRepeated(
  { keys }: Schedules,
  { user, key }: { user: string; key: string },
): boolean {
  return keys.has(ownedName(user, key));
}

export function runKey({ name }: Schedule, time: number): string {
  return `${RUN_KEY_PREFIX}${name} ${time}`;
}

/** Whether a schedule, and no client, submitted the job. */
export function isScheduled({ key }: { readonly key: string }): boolean {
  return key.startsWith(RUN_KEY_PREFIX);
}

export function loadSchedules(stored?: StoredSnapshot["schedules"]): Schedules {
  return {
    all: new Map(stored?.all.map((one) => [ownedName(one.user, one.name), one])),
    keys: new Map(stored?.keys.map((key) => [key, true])),
    quiet: null,
  };
}

export function storeSchedules({ all, keys }: Schedules): StoredSnapshot["schedules"] {
  return { all: [...all.values()], keys: [...keys.keys()] };
}

type ScheduleRecord = RecordOf<"scheduleAdded" | "scheduleMoved" | "scheduleRemoved">;

export function isAboutSchedule(record: JobRecord): record is ScheduleRecord {
  const { type } = record;
  return type === "scheduleMoved" || type === "scheduleAdded" || type === "scheduleRemoved";
}

export function changeSchedules(schedules: Schedules, record: ScheduleRecord): void {
  const { all, keys } = schedules;
  const { user, name } = record.type === "scheduleAdded" ? record.schedule : record;
  const id = ownedName(user, name);
  const present = all.get(id) as Schedule;
  if (record.type === "scheduleAdded") {
    all.set(id, record.schedule);
    keys.set(ownedName(user, record.schedule.key), true);
  } else if (record.type === "scheduleMoved") {
    all.set(id, { ...present, progress: record.progress });
  } else {
    all.delete(id);
    if (record.key === undefined) keys.delete(ownedName(user, present.key));
    else keys.set(ownedName(user, record.key), true);
  }
  keepNewest(keys, MAX_KEYS);
  schedules.quiet = null;
}

/** For a table that no scheduler has open. Returns how many are on hold. */
export function holdSchedules({ all }: Schedules): number {
  for (const { progress } of all.values()) advance(scheduleChart, progress, { type: "hold" });
  return all.size;
}
