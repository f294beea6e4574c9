import { setTimeout as sleep } from "node:timers/promises";

/** Repeats `attempt` until it succeeds. `pauseAfter` gives the pause in ms, or undefined to give up. */
export async function retry<Result>(
  attempt: () => Promise<Result>,
  pauseAfter: (error: unknown, failures: number) => number | undefined,
  signal?: AbortSignal,
): Promise<Result> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      const pauseMs = pauseAfter(error, failures);
      if (pauseMs === undefined) throw error;
      await sleep(pauseMs, undefined, { signal });
    }
  }
}

/** Calls `make` when its value is first needed, and again only if that failed. */
export function lazily<Value>(make: () => Promise<Value>): () => Promise<Value> {
  let making: Promise<Value> | undefined;
  return () => {
    making ??= make().catch((error: unknown) => {
      making = undefined;
      throw error;
    });
    return making;
  };
}
