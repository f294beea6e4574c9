/** Brings what a job's tasks have collected into a folder. */
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import PQueue from "p-queue";
import type { Collected } from "../api/files.ts";
import { type Extracted, extractTo } from "../files/extract.ts";
import type { Job } from "../protocol/views.ts";
import { messageOf } from "../runtime/log.ts";
import { AllotError } from "./errors.ts";
import type { FetchedTask, FetchOptions } from "./fetched.ts";
import { counted, type OnTransfer } from "./transfers.ts";
import { Interrupted, type Transport } from "./transport.ts";

const TASKS_AT_ONCE = 4;
const REMOVED_AT_ONCE = 1000;

type Stored = Collected["tasks"][number];

/** `path` is the job's in the API. */
export async function fetchFiles(
  transport: Transport,
  { job, path, dir }: { job: Job; path: string; dir: string },
  { tasks: indices, remove, signal }: FetchOptions,
  tell?: OnTransfer,
): Promise<FetchedTask[]> {
  const listed = await transport.json<Collected>({ method: "GET", path: `${path}/files`, signal });
  const only = indices && new Set(indices);
  const wanted = listed.tasks.filter(({ index }) => only?.has(index) ?? true);
  // By what was asked for, and not by what has ended, so that a later fetch uses the same places.
  const count = only ? only.size * job.components.length : sumOf(Object.values(job.counts));
  const totalBytes = sumOf(wanted.map(({ bytes }) => bytes));
  const failed = new AbortController();
  const stop = signal ? AbortSignal.any([signal, failed.signal]) : failed.signal;
  let doneBytes = 0;

  async function fetchOne(task: Stored): Promise<FetchedTask> {
    const { component, index } = task;
    const place = count > 1 ? join(dir, component, `${index}`) : dir;
    let ownBytes = 0;
    const extracted = await download(transport, path, { task, place, signal: stop }, (soFar) => {
      doneBytes += soFar - ownBytes;
      ownBytes = soFar;
      tell?.({ label: `fetching job ${job.id}`, doneBytes, totalBytes });
    });
    return { component, index, dir: place, ...extracted };
  }

  const queue = new PQueue({ concurrency: TASKS_AT_ONCE });
  try {
    const fetched = await queue.addAll(wanted.map((task) => () => fetchOne(task)));
    if (remove) await removeFiles(transport, path, fetched);
    return fetched;
  } catch (error) {
    queue.clear();
    failed.abort(error);
    await queue.onIdle();
    throw error;
  } finally {
    tell?.(undefined);
  }
}

function sumOf(numbers: readonly number[]): number {
  return numbers.reduce((sum, number) => sum + number, 0);
}

/** A task whose connection breaks is fetched again from its start. */
function download(
  transport: Transport,
  jobPath: string,
  { task, place, signal }: { task: Stored; place: string; signal: AbortSignal },
  tell: (soFar: number) => void,
): Promise<Extracted> {
  const query = { component: task.component, task: task.index };
  const request = { method: "GET", path: `${jobPath}/files/tar`, query, signal } as const;
  return transport.persist(signal, async (url) => {
    const response = await transport.open(url, request);
    try {
      return await extractTo(place, counted(bodyOf(response), tell));
    } catch (error) {
      if (error instanceof Interrupted) throw error;
      const problem = `cannot fetch ${task.component}[${task.index}]: ${messageOf(error)}`;
      throw new AllotError("conflict", problem);
    } finally {
      response.destroy();
    }
  });
}

async function* bodyOf(response: IncomingMessage): AsyncGenerator<Uint8Array> {
  try {
    yield* response;
  } catch {
    throw new Interrupted("connection lost");
  }
}

async function removeFiles(transport: Transport, jobPath: string, fetched: readonly FetchedTask[]) {
  const all = fetched.map(({ component, index }) => ({ component, index }));
  for (let at = 0; at < all.length; at += REMOVED_AT_ONCE) {
    const body = { tasks: all.slice(at, at + REMOVED_AT_ONCE) };
    await transport.json({ method: "DELETE", path: `${jobPath}/files`, body, waitMs: 60_000 });
  }
}
