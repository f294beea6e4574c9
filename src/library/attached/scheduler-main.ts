/** The program of a spawned framework. It exits with 0 only when it is meant to stay down. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Identity } from "../../frameworks/library/access.ts";
import type { FrameworkCallbacks } from "../../frameworks/library/types.ts";
import { runScheduler } from "../frameworks/run-scheduler.ts";
import { checkCallbacks } from "../frameworks/session.ts";
import { Inbox } from "./attachment.ts";
import { connectToAgent, loadCallbacks, readSettings } from "./task.ts";

/** A scheduler that fails at once waits this long for each attempt so far, before it is restarted. */
const PAUSE_MS = 500;
const MAX_PAUSE_MS = 30_000;

export interface SpawnSettings {
  readonly name: string;
  readonly failoverTimeoutMs: number;
  /** Of its custom executors, as text. */
  readonly scripts: readonly (readonly [string, string])[];
}

async function main(): Promise<void> {
  const settings = readSettings<SpawnSettings & { identity: Identity; instance: string }>();
  const { name, failoverTimeoutMs, identity, instance } = settings;
  const callbacks = await loadCallbacks<FrameworkCallbacks>();
  checkCallbacks(callbacks);
  const scripts = new Map(settings.scripts.map(([key, text]) => [key, Buffer.from(text)]));
  const inbox = new Inbox();
  const send = connectToAgent((from, payload) => inbox.deliver(from, payload));
  const plan = { name, role: identity.roles[0], failoverTimeoutMs, scripts, callbacks };
  const { driver } = runScheduler(inbox.attachment(identity, instance, send), plan);
  process.once("SIGTERM", () => {
    process.exitCode = 143;
    void driver.stop({ keepTasks: true });
  });
  await driver.closed;
}

try {
  await main();
} catch (error) {
  console.error(error);
  process.exitCode = 1;
  await sleep(Math.min(PAUSE_MS * Number(process.env.ALLOT_ATTEMPT), MAX_PAUSE_MS));
}
process.exit();
