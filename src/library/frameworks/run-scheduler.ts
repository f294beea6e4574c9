/** Runs a user's scheduler on a real clock, attached through a gateway or an agent. */

import { AllotError } from "../../client/errors.ts";
import type { Driver, FrameworkCallbacks } from "../../frameworks/library/types.ts";
import { silentLogger } from "../../runtime/log.ts";
import { runActor } from "../../runtime/shell/shell.ts";
import type { Attachment } from "../attached/attachment.ts";
import { createSession } from "./session.ts";

/** Outlasts an election. */
const REGISTER_TIMEOUT_MS = 30_000;

export interface SchedulerPlan {
  readonly name: string;
  readonly role: string | undefined;
  readonly failoverTimeoutMs: number;
  readonly scripts: ReadonlyMap<string, Uint8Array<ArrayBuffer>>;
  readonly callbacks: FrameworkCallbacks;
  readonly stepping?: (() => void) | undefined;
}

export interface RunningScheduler {
  readonly driver: Driver;
  /** Resolves once it is active or stands by. */
  readonly ready: Promise<void>;
  wake(): void;
}

export function runScheduler(attachment: Attachment, plan: SchedulerPlan): RunningScheduler {
  const { identity, instance, bus, signal } = attachment;
  const [ready, closed] = [deferred(), deferred()];
  const fail = (error: unknown): void => {
    for (const each of [ready, closed]) each.reject(error);
    void running.close();
  };
  const timer = setTimeout(
    () => fail(new AllotError("unreachable", "no master answers the framework")),
    REGISTER_TIMEOUT_MS,
  );
  const passed = Object.entries({ PATH: process.env.PATH, LANG: process.env.LANG });
  const { actor, driver } = createSession({
    ...plan,
    identity,
    instance,
    role: plan.role ?? identity.user,
    env: Object.fromEntries(passed.flatMap(([key, value]) => (value ? [[key, value]] : []))),
    closed: closed.promise,
    wake: () => running.wake(),
    answered(refusal) {
      clearTimeout(timer);
      if (refusal) fail(refusal);
      else ready.resolve();
    },
    unhandled: (error) => console.error(`allot: framework ${plan.name}:`, error),
  });
  const running = runActor(actor, { bus, log: silentLogger });
  const expelled = (): void => fail(signal.reason);
  signal.addEventListener("abort", expelled);
  void running.done.catch(fail).then(async () => {
    clearTimeout(timer);
    signal.removeEventListener("abort", expelled);
    await bus.close();
    ready.reject(new AllotError("unreachable", "the framework was stopped before it registered"));
    closed.resolve();
  });
  return { driver, ready: ready.promise, wake: running.wake };
}

/** A promise that need not be looked at. */
export function deferred() {
  let resolve = (): void => {};
  let reject = (_: unknown): void => {};
  const promise = new Promise<void>((...settlers) => {
    [resolve, reject] = settlers;
  });
  promise.catch(() => {});
  return { promise, resolve, reject };
}
