/**
 * Each view asks again for just what it shows. However fast the cluster changes, that is one small
 * answer at a time, and none while the tab is hidden.
 */
import { useEffect, useState } from "preact/hooks";
import { type ApiError, asApiError, request } from "./api.ts";
import { Store, useStore } from "./store.ts";

const EVERY_MS = 1000;
/** A slow answer means a busy cluster, which is then left alone for this many times as long. */
const REST_FACTOR = 4;
const MAX_REST_MS = 5000;

const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

const changes = new Store(0);

/** Has every view ask at once, as after an action. */
export function refresh(): void {
  changes.set(changes.value + 1);
}

export function rest(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}

/** Runs `work` while the tab is visible, and afresh when one of `inputs` changes. */
export function useWhileVisible(
  work: (signal: AbortSignal) => Promise<void>,
  inputs: readonly unknown[],
): void {
  const isShown = useStore(isVisible);
  useEffect(() => {
    const stop = new AbortController();
    if (isShown) void work(stop.signal);
    return () => stop.abort();
  }, [isShown, ...inputs]);
}

export interface Live<Data> {
  /** The last answer. Until a new query is answered, that of the one before. */
  readonly data?: Data;
  /** Of the last request. */
  readonly error?: ApiError;
  /** Whether `data` answers an earlier query. */
  readonly isStale?: boolean;
}

export function useLive<Data>(path: string, everyMs = EVERY_MS): Live<Data> {
  const [last, setLast] = useState<Live<Data> & { path?: string }>({});
  useWhileVisible(
    async (signal) => {
      while (!signal.aborted) {
        const startMs = performance.now();
        try {
          const data = await request<Data>(path, { signal });
          if (!signal.aborted) setLast({ data, path });
        } catch (thrown) {
          const error = asApiError(thrown);
          if (signal.aborted) return;
          setLast((old) => ({
            data: error.isPassing && old.path === path ? old.data : undefined,
            error,
            path,
          }));
        }
        const restMs = Math.min(MAX_REST_MS, REST_FACTOR * (performance.now() - startMs));
        // On one beat, so that the figures of a page are of one moment.
        await rest(restMs + everyMs - ((performance.now() + restMs) % everyMs), signal);
      }
    },
    [path, everyMs, useStore(changes)],
  );
  return last.path === path ? last : { data: last.data, isStale: true };
}
