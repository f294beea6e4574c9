import type { Journal } from "../../runtime/ports.ts";
import type { RunningActor } from "../../runtime/shell/shell.ts";
import { SERVICE_STOP_MS } from "./stopping.ts";

/** An actor with all that runs beside it, whether in a process of its own or embedded. */
export interface Part extends RunningActor {
  /** Never rejects: a part that fails on the way settles `done` instead. */
  readonly ready: Promise<void>;
}

/** `release` runs once, after the actor has ended in whatever way. */
export function partOf(
  actor: RunningActor & Partial<Part>,
  release: () => void | Promise<void>,
  ready: Promise<void> = actor.ready ?? Promise.resolve(),
): Part {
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
export function closingGently(part: Part): Part {
  const close = async (): Promise<void> => {
    const late = setTimeout(part.close, SERVICE_STOP_MS);
    await part.stop().catch(() => {});
    clearTimeout(late);
  };
  return { ...part, close };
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
