/** What `run`, `wait` and `logs` share as they follow a job. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Why } from "../api/wire.ts";
import type { Api } from "../client/api.ts";
import type { LogEvent } from "../client/log-reader.ts";
import { backOffMs } from "../protocol/time.ts";
import type { Job } from "../protocol/views.ts";
import type { ProgressBar } from "./display/progress.ts";
import { endedTasks, span, totalTasks } from "./display/words.ts";

/** A job that starts sooner than this has not waited in any way worth a word. */
const QUIET_WAIT_MS = 1000;
const MAX_ASK_PAUSE_MS = 10_000;

export function showProgress(bar: ProgressBar, job: Job): void {
  const { running, failed, lost } = job.counts;
  const total = totalTasks(job);
  const counted = [`${running} running`, ...(failed + lost > 0 ? [`${failed + lost} failed`] : [])];
  const detail = total === 1 || job.state === "pending" ? job.state : counted.join(", ");
  const progress = { label: `job ${job.id}`, done: endedTasks(job), total, detail };
  bar.update(progress, job.state !== "pending");
}

/** Copies output to this process's own streams. False if their reader has gone. */
export async function copyOutput(
  events: AsyncIterable<LogEvent>,
  bar: ProgressBar,
  onJob?: (job: Job) => void,
): Promise<boolean> {
  for await (const event of events) {
    if (event.type === "job") onJob?.(event.job);
    else if (event.type === "missing") bar.notice(event.message);
    else if (!(await bar.write(process[event.stream], event.bytes))) return false;
  }
  return true;
}

export function expectedStart({ expectedStartAt }: Why): string[] {
  if (expectedStartAt === null) return [];
  const inMs = Date.parse(expectedStartAt) - Date.now();
  return inMs >= 1000 ? [`it should start within ${span(inMs)}`] : [];
}

export function whyItWaits(id: string, why: Why): string {
  const reasons = why.reasons.map(({ message }) => message);
  return `job ${id} waits: ${[...reasons, ...expectedStart(why)].join("; ")}`;
}

/** Says why a job waits, whenever none of it runs and the kind of reason is new. Never throws. */
export async function reportWaiting(
  api: Api,
  id: string,
  { bar, isIdle, signal }: { bar: ProgressBar; isIdle(): boolean; signal: AbortSignal },
): Promise<void> {
  let said = "";
  try {
    for (let asked = 0; ; asked++) {
      const pauseMs = asked === 0 ? 0 : backOffMs(asked - 1, QUIET_WAIT_MS, MAX_ASK_PAUSE_MS);
      await sleep(pauseMs, undefined, { signal });
      if (pauseMs > 0 && !isIdle()) continue;
      const why = await api.why(id);
      const kinds = why.reasons.map(({ code }) => code).join();
      const isNews = kinds !== "" && kinds !== "starting" && kinds !== said && !signal.aborted;
      if (!isNews || !(why.impossible || (pauseMs > 0 && isIdle()))) continue;
      said = kinds;
      bar.notice(whyItWaits(id, why));
    }
  } catch {
    // Either the job is over, or whoever follows it meets the same error and reports it.
  }
}
