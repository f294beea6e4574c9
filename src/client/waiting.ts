/** Waiting for a job's end, one request after another. */
import { hasEnded } from "../api/wire.ts";
import { MAX_TIMER_MS } from "../protocol/time.ts";
import type { Job } from "../protocol/views.ts";
import { AllotError } from "./errors.ts";

/** Short, so that a gateway that hangs is soon left. */
const WAIT_STEP_MS = 15_000;
/** How long after its deadline a wait may still be answered. */
const LAST_ANSWER_MS = 2000;

export interface WaitOptions {
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** Answers when the job ends or the time is up. `id` is that of the last answer. */
type Ask = (id: string | undefined, waitMs: number, signal?: AbortSignal) => Promise<Job>;

/** `name` is what to call the job until its id is known. */
export async function untilEnded(
  name: string,
  { timeoutMs = Infinity, signal }: WaitOptions,
  ask: Ask,
): Promise<Job> {
  const deadline = performance.now() + timeoutMs;
  for (let id: string | undefined; ; ) {
    const leftMs = Math.max(0, deadline - performance.now());
    const waitMs = Math.min(WAIT_STEP_MS, leftMs);
    const late = leftMs === Infinity ? undefined : abortWhenLate(id ? `job ${id}` : name, leftMs);
    const either = late && signal ? AbortSignal.any([signal, late.signal]) : late?.signal;
    const shown: Job = await ask(id, waitMs, either ?? signal).finally(late?.cancel);
    if (hasEnded(shown.state)) return shown;
    id = shown.id;
    if (performance.now() >= deadline) {
      throw new AllotError("timeout", `job ${id} is still ${shown.state}`);
    }
  }
}

/** The time limit holds even while no gateway answers. */
function abortWhenLate(name: string, leftMs: number) {
  const late = new AbortController();
  const overdue = (): void =>
    late.abort(new AllotError("timeout", `no news of ${name}: the cluster does not answer`));
  const timer = setTimeout(overdue, Math.min(leftMs + LAST_ANSWER_MS, MAX_TIMER_MS));
  return { signal: late.signal, cancel: () => clearTimeout(timer) };
}
