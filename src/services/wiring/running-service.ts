import type { Journal } from "../../runtime/ports.ts";
import type { RunningActor } from "../../runtime/shell/shell.ts";
import { SERVICE_STOP_MS } from "./stopping.ts";

/** An actor with all that runs beside it, whether in a process of its own or embedded. */
export interface RunningService extends RunningActor {
  /** Never rejects: a service that fails on the way settles `done` instead. */
  readonly ready: Promise<void>;
}

/** `release` runs once, after the actor has ended in whatever way. */
export function serviceOf(
  actor: RunningActor & Partial<RunningService>,
  release: () => void | Promise<void>,
  ready: Promise<void> = actor.ready ?? Promise.resolve(),
): RunningService {
  const done = actor.done.finally(release);
  const ended = done.catch(() => {});
  return {
    done,
    ready,
    stop: () => actor.stop().then(() => done),
    close: () => actor.close().then(() => ended),
  };
}

/** For a master or a scheduler: even SIGTERM lets it store what it has, and hand over. */
export function closingGently(service: RunningService): RunningService {
  const close = async (): Promise<void> => {
    const late = setTimeout(service.close, SERVICE_STOP_MS);
    await service.stop().catch(() => {});
    clearTimeout(late);
  };
  return { ...service, close };
}

/** Tells when a journal has been read without damage. */
export function watchOpening(inner: Journal): { journal: Journal; opened: Promise<void> } {
  let tell = (): void => {};
  const opened = new Promise<void>((resolve) => {
    tell = resolve;
  });
  const open: Journal["open"] = async (term) => {
    const result = await inner.open(term);
    tell();
    return result;
  };
  return { journal: { open }, opened };
}
