/** `scontrol hold`, `release`, `requeue` and `update`. */
import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import { readTimestamp } from "../../job-file/sbatch/clock.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { readCount, readMiB, readMinutes, readNice } from "../../job-file/sbatch/numbers.ts";
import { complain, Failure } from "../invocation.ts";
import { limitSecondsOf, USUAL_PRIORITY } from "../jobs/facts.ts";
import { EVER, findRecords, isNamedBy } from "../jobs/find.ts";
import { type JobId, readJobId, splitIds } from "../jobs/ids.ts";
import { hasEnded, type JobRecord } from "../jobs/records.ts";
import { NO_SUCH_JOB, refusalOf } from "../jobs/refusals.ts";
import { actOnAll, type Target, targetsOf } from "../jobs/targets.ts";

type Change = Parameters<Api["updateJob"]>[1];

const refusal = (words: string): AllotError => new AllotError("conflict", words);

/** `words` are ids, or `name=NAME` for the caller's jobs of that name. Resolves with the exit code. */
async function actOnJobs(
  api: Api,
  words: readonly string[],
  act: (target: Target) => Promise<unknown>,
  lastLine?: string,
): Promise<number> {
  const names = words.flatMap((word) => /^(?:job)?name=(.*)$/is.exec(word)?.[1] ?? []);
  const texts = words
    .filter((word) => !/^(job)?name=/i.test(word))
    .flatMap((word) => splitIds(word.replace(/^job(id)?=/i, "")));
  const ids = texts.flatMap((text) => readJobId(text) ?? []);
  const records: JobRecord[] = [];
  for await (const record of findRecords(api, ids, { since: EVER })) records.push(record);
  const named = new Set<string>();
  if (names.length > 0) {
    for await (const record of findRecords(api, undefined, {
      names,
      users: [(await api.status()).user],
    })) {
      records.push(record);
      named.add(record.job.id);
    }
  }
  const fail = (problem: string, id: string): false => {
    complain("", `${problem} for job ${id}${lastLine ? `\n${lastLine}${problem}` : ""}`);
    return false;
  };
  const isFound = (id: JobId | undefined) => id && records.some((record) => isNamedBy(record, id));
  const missing = texts.filter((text) => !isFound(readJobId(text)));
  for (const text of missing) fail(NO_SUCH_JOB, text);
  const targets = targetsOf(
    records,
    ({ id }) => named.has(id) || ids.some((one) => `${one.number}` === id && !one.indices),
  );
  const isDone = await actOnAll(targets, (target) => {
    const { job, tasks } = target;
    const id = tasks?.length === 1 ? `${job.id}_${tasks[0]}` : job.id;
    return act(target).then(
      () => true,
      (error) => fail(refusalOf(error), id),
    );
  });
  return isDone && missing.length === 0 ? 0 : 1;
}

/** Holds and changes are a job's, so they cannot be for some of an array's tasks. */
function wholeJobOf({ job, records, tasks }: Target): string {
  if (records.every(hasEnded)) throw refusal("Job has already finished");
  const { pending, running, suspended } = job.counts;
  if (
    tasks === undefined ||
    records.filter((one) => !hasEnded(one) && one.index !== undefined).length >=
      pending + running + suspended
  )
    return job.id;
  throw refusal(`Only the whole of array ${job.id} can be changed, and not a task alone,`);
}

export function setHold(api: Api, words: readonly string[], isOnHold: boolean): Promise<number> {
  const act = async (target: Target) =>
    isOnHold ? api.holdJob(wholeJobOf(target)) : api.releaseJob(wholeJobOf(target));
  return actOnJobs(api, words, act, "slurm_suspend error: ");
}

export function requeue(api: Api, words: readonly string[], holds: boolean): Promise<number> {
  // A job that requeues itself is told to stop, perhaps before this command has its answer.
  if (process.env.SLURM_JOB_ID) process.on("SIGTERM", () => {});
  const isForIncomplete = words.some((word) => /^incomplete$/i.test(word));
  const ids = words.filter((word) => !/^incomplete$/i.test(word));
  return actOnJobs(api, ids, async (target) => {
    const { job, records } = target;
    const indicesOf = (some: JobRecord[]) =>
      [...targetsOf(some, () => false)].map(({ tasks }) => tasks);
    const running = records.filter(({ state }) => state === "RUNNING" || state === "SUSPENDED");
    const failed = records.filter((record) => hasEnded(record) && record.state !== "COMPLETED");
    if (records.some(({ options }) => "no-requeue" in options))
      throw refusal("Requested operation is presently disabled");
    if (running.length + failed.length === 0 && !isForIncomplete) {
      throw refusal(
        records.every(hasEnded)
          ? "Job has succeeded, and cannot run again,"
          : "Job is pending execution",
      );
    }
    if (holds) await api.holdJob(wholeJobOf(target));
    for (const tasks of indicesOf(running)) await api.requeueJob(job.id, tasks);
    for (const tasks of indicesOf(failed)) await api.retryJob(job.id, { tasks: tasks ?? [0] });
  });
}

function readTimeLimit(text: string, record: JobRecord): Change {
  const [, sign, amount = ""] = /^([+-]?)(.*)$/s.exec(text) ?? [];
  const seconds = 60 * readMinutes(amount);
  const base = sign ? limitSecondsOf(record) : 0;
  const limit = (base ?? 0) + (sign === "-" ? -seconds : seconds);
  if (base === undefined || limit <= 0)
    throw refusal("A time limit must be above zero, and cannot be lifted,");
  return { timeLimit: `${limit}s` };
}

const readBegin = (text: string): Change => ({
  begin: readTimestamp(text, new Date(), "future").toISOString(),
});

/** By name, with the fewest letters that stand for it. */
const JOB_SETTINGS: [
  name: string,
  least: number,
  read: (text: string, record: JobRecord) => Change,
][] = [
  ["TimeLimit", 5, readTimeLimit],
  ["Nice", 2, (text) => ({ priority: readNice(text) })],
  ["Priority", 2, (text) => ({ priority: readUsersNumber(text) - USUAL_PRIORITY })],
  ["JobName", 4, (name) => ({ name })],
  ["Name", 2, (name) => ({ name })],
  ["StartTime", 2, readBegin],
  ["EligibleTime", 2, readBegin],
  ["ArrayTaskThrottle", 10, (text) => ({ maxRunning: readCount(text, 0) })],
  ["MinMemoryNode", 10, (text) => ({ mem: `${readMiB(text)}M` })],
  ["MinCPUsNode", 4, (text) => ({ cpus: readCount(text) })],
];

function readUsersNumber(text: string): number {
  if (/^[1-9]\d{0,9}$/.test(text)) return Number(text);
  throw new Error("not a priority");
}

/** `Key=Value`, in any letter case. `Key+=Value` is `Key=+Value`. */
function pairOf(word: string): [key: string, value: string] {
  const [, key = word, sign = "", value = ""] = /^([^=]*?)([+-]?)=(.*)$/s.exec(word) ?? [];
  return [key.toLowerCase(), sign + value];
}

const startsName = (key: string, name: string, least: number): boolean =>
  key.length >= least && name.toLowerCase().startsWith(key);

const unsupported = (word: string): Failure =>
  new Failure(`Update of this parameter is not supported: ${word}\nRequest aborted`);

export function update(api: Api, words: readonly string[]): Promise<number> {
  const about = (name: string, least: number) =>
    words.find((word) => startsName(pairOf(word)[0], name, least));
  const [job, node] = [about("JobId", 3), about("NodeName", 4)];
  const rest = words.filter((word) => word !== (job ?? node));
  if (job) return updateJobs(api, pairOf(job)[1], rest);
  if (node) return updateNodes(api, pairOf(node)[1], rest);
  throw new Failure(
    'No valid entity in update command\nInput line must include "NodeName" or "JobId"',
  );
}

function updateJobs(api: Api, ids: string, words: readonly string[]): Promise<number> {
  if (words.length === 0) throw new Failure("No changes specified");
  const readers = words.map((word) => {
    const [key, value] = pairOf(word);
    const [name, , read] = JOB_SETTINGS.find(([one, least]) => startsName(key, one, least)) ?? [];
    if (read === undefined) throw unsupported(word);
    return (record: JobRecord): Change => {
      try {
        return read(value, record);
      } catch (error) {
        throw error instanceof AllotError ? error : new Error(`Invalid ${name} value`);
      }
    };
  });
  return actOnJobs(api, [ids], async (target) => {
    const changes = readers.map((read) => read(target.records[0] as JobRecord));
    return api.updateJob(wholeJobOf(target), Object.assign({}, ...changes));
  });
}

async function updateNodes(api: Api, list: string, words: readonly string[]): Promise<number> {
  const other = words.find((word) => !["state", "reason"].includes(pairOf(word)[0]));
  if (other) throw unsupported(other);
  const settings = new Map(words.map(pairOf));
  const state = settings.get("state")?.toLowerCase();
  if (state === undefined) throw new Failure("No changes specified");
  const isOut = state === "drain" || state === "down";
  if (!isOut && !["resume", "undrain", "idle"].includes(state)) throw unsupported(`State=${state}`);
  if (isOut && !settings.get("reason")) {
    throw new Failure("You must specify a reason when DOWNING or DRAINING a node. Request denied");
  }
  for (const name of expandHosts(list)) {
    try {
      await (isOut
        ? api.drainAgent(name, state === "down" ? "0s" : undefined)
        : api.resumeAgent(name));
    } catch (error) {
      const problem = refusalOf(error);
      throw new Failure(
        `slurm_update error: ${problem === NO_SUCH_JOB ? "Invalid node name specified" : problem}`,
      );
    }
  }
  return 0;
}
