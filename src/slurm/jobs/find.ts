/** From the ids that a user typed to their records. */
import type { Api, QueueFilter } from "../../client/api.ts";
import { type IndexRange, ordinalIn } from "../../protocol/indices.ts";
import type { JobId } from "./ids.ts";
import { type JobRecord, numberOf, recordsOf } from "./records.ts";

/** They go in a URL. */
const IDS_PER_REQUEST = 300;

/** Ended tasks are listed too. */
export const EVER = new Date(0);

/** Oldest job first. Without `ids`, those of all jobs that pass the filter. */
export async function* findRecords(
  api: Api,
  ids: readonly JobId[] | undefined,
  filter: Omit<QueueFilter, "jobs"> = {},
): AsyncGenerator<JobRecord> {
  for (const jobs of ids ? batchesOf(ids) : [undefined]) {
    for await (const listed of api.listQueue({ ...filter, jobs })) {
      const records = recordsOf(listed);
      const wanted = ids && rangesWanted(ids, records);
      yield* wanted ? records.flatMap((record) => narrow(record, wanted)) : records;
    }
  }
}

function onlyIndex({ indices = [] }: JobId): number | undefined {
  const [[first, last] = []] = indices;
  return indices.length === 1 && first === last ? first : undefined;
}

/** The cluster takes one task or a whole job. Of a range, the whole is asked for, and narrowed here. */
function* batchesOf(ids: readonly JobId[]): Generator<string[]> {
  const asked = ids
    .toSorted((a, b) => a.number - b.number)
    .map((id) => (onlyIndex(id) === undefined ? `${id.number}` : `${id.number}_${onlyIndex(id)}`));
  const all = new Set(asked);
  const needed = [...all].filter((id) => !id.includes("_") || !all.has(id.replace(/_.*/, "")));
  for (let at = 0; at < needed.length; at += IDS_PER_REQUEST) {
    yield needed.slice(at, at + IDS_PER_REQUEST);
  }
}

/** Undefined if all of these records of one job are wanted. */
function rangesWanted(
  ids: readonly JobId[],
  records: readonly JobRecord[],
): IndexRange[] | undefined {
  const own = ids.filter(({ number }) => `${number}` === records[0]?.job.id);
  if (own.some(({ indices }) => !indices) || own.every((id) => onlyIndex(id) !== undefined)) {
    return undefined;
  }
  const numbers = new Set(ids.flatMap(({ number, indices }) => (indices ? [] : number)));
  const numbered = records.flatMap((record): IndexRange[] => {
    const { index } = record;
    return index !== undefined && numbers.has(numberOf(record)) ? [[index, index, 1]] : [];
  });
  return [...own.flatMap(({ indices = [] }) => indices), ...numbered];
}

function narrow(record: JobRecord, wanted: readonly IndexRange[]): JobRecord[] {
  const { index, indices = [] } = record;
  if (index !== undefined) return ordinalIn(wanted, index) === undefined ? [] : [record];
  const shared = indices.flatMap((one) => wanted.flatMap((other) => intersect(one, other)));
  return shared.length > 0 ? [{ ...record, indices: shared.sort(([a], [b]) => a - b) }] : [];
}

/** The first two indices that both have give the step of all that they share. */
function intersect([first, last, step]: IndexRange, other: IndexRange): IndexRange[] {
  const end = Math.min(last, other[1]);
  const found: number[] = [];
  const start = first + Math.max(0, Math.ceil((other[0] - first) / step)) * step;
  for (let index = start; index <= end && found.length < 2; index += step) {
    if ((index - other[0]) % other[2] === 0) found.push(index);
  }
  const [one, next] = found;
  if (one === undefined) return [];
  const by = next === undefined ? end - one + 1 : next - one;
  return [[one, end - ((end - one) % by), next === undefined ? 1 : by]];
}

/** Whether the id is the record's, its array's, or takes in a task of it. */
export function isNamedBy(record: JobRecord, { number, indices }: JobId): boolean {
  if (`${number}` !== record.job.id) return indices === undefined && number === numberOf(record);
  return indices === undefined || narrow(record, indices).length > 0;
}
