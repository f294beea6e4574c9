import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 1000;

/** For what can be done without. Undefined if it fails or takes long, in which case it goes on. */
export function ifPrompt<Result>(work: Promise<Result>): Promise<Result | undefined> {
  return Promise.race([work.catch(() => undefined), sleep(PATIENCE_MS, undefined, { ref: false })]);
}
