/** Joins a user's callbacks to the scheduler actor, whichever shell runs it: live or simulated. */
import * as z from "zod";
import type { Actor } from "../../actors/actor.ts";
import { decline } from "../../actors/framework/actions.ts";
import { AllotError } from "../../client/errors.ts";
import { setDemand, setSuppressed } from "../../frameworks/library/demands.ts";
import { MAX_FRAME_BYTES } from "../../frameworks/library/envelope.ts";
import { isFrameworkName, NAME_RULE } from "../../frameworks/library/ids.ts";
import { isFull, MAX_QUEUED_BYTES, write } from "../../frameworks/library/pipe.ts";
import { createScheduler } from "../../frameworks/library/scheduler.ts";
import type { Scheduler, SchedulerEvent } from "../../frameworks/library/state.ts";
import * as tasks from "../../frameworks/library/tasks.ts";
import type { Driver, FrameworkCallbacks, Offer } from "../../frameworks/library/types.ts";
import { unpackValue } from "../../frameworks/library/values.ts";
import { pack } from "../../protocol/codec.ts";
import { nameSchema, type Offer as WireOffer } from "../../protocol/demand.ts";
import { toQuantities } from "../../protocol/resources.ts";
import type { Program } from "../../protocol/slot.ts";
import {
  type Context,
  duration,
  packed,
  parse,
  readDemand,
  readLaunch,
} from "./framework-input.ts";

/** Leaves room for the messages that share its frame. */
const MAX_ACCEPT_BYTES = MAX_FRAME_BYTES - (1 << 20);
export const DEFAULT_FAILOVER_TIMEOUT_MS = 60_000;

export const frameworkName = z.custom<string>(isFrameworkName, `must be ${NAME_RULE}`);
export const modulePath = z.union(
  [z.string().min(1), z.instanceof(URL)],
  "must be a path or a URL",
);
export const optionsSchema = z.strictObject({
  name: nameSchema,
  role: nameSchema.optional(),
  id: z.string().min(1).optional(),
  failoverTimeout: duration.optional(),
  executors: z.record(z.string(), modulePath).optional(),
});

const CALLBACKS = [
  "registered",
  "offers",
  "offerRescinded",
  "taskUpdate",
  "revoked",
  "wanted",
  "executorMessage",
  "executorLost",
  "agentLost",
  "disconnected",
  "reconnected",
  "error",
] as const satisfies (keyof FrameworkCallbacks)[];

/** A misspelt callback would never be called. A class may keep methods of its own. */
export function checkCallbacks(callbacks: FrameworkCallbacks): void {
  if (typeof callbacks !== "object" || callbacks === null) {
    throw new AllotError("invalid", "the callbacks must be an object");
  }
  const isPlain = Object.getPrototypeOf(callbacks) === Object.prototype;
  for (const [key, value] of Object.entries(callbacks)) {
    const isKnown = (CALLBACKS as readonly string[]).includes(key);
    if (isKnown && value !== undefined && typeof value !== "function") {
      throw new AllotError("invalid", `the callback ${key} must be a function`);
    }
    if (isKnown || !isPlain || typeof value !== "function") continue;
    throw new AllotError("invalid", `unknown callback ${key}; there are ${CALLBACKS.join(", ")}`);
  }
}

export interface SessionOptions extends Context {
  readonly instance: string;
  readonly name: string;
  readonly failoverTimeoutMs: number;
  readonly callbacks: FrameworkCallbacks;
  readonly closed: Promise<void>;
  /** Asks the shell for a step. */
  wake(): void;
  /** The master has answered, with a refusal or without. */
  answered(refusal?: AllotError): void;
  /** An error that no `error` callback has dealt with. */
  unhandled(error: unknown): void;
  /** In every step, after the callbacks: the moment to send what has been gathered. */
  readonly stepping?: (() => void) | undefined;
}

export function createSession(options: SessionOptions): {
  actor: Actor<Scheduler>;
  driver: Driver;
} {
  const { identity, instance, name, failoverTimeoutMs, callbacks } = options;
  let isStepping = false;
  const actor = createScheduler({
    id: identity.framework,
    instance,
    name,
    failoverTimeoutMs,
    polls: callbacks.wanted !== undefined,
    notify(events) {
      isStepping = true;
      for (const event of events) if (state.leaving === null) dispatch(event);
      if (state.leaving === null) options.stepping?.();
      isStepping = false;
    },
  });
  const { state } = actor;
  const driver = createActions(state, options, () => isStepping || options.wake());

  function attempt(call: () => unknown, failed: (error: unknown) => void): void {
    try {
      const result = call();
      if (result instanceof Promise) result.catch(failed);
    } catch (error) {
      failed(error);
    }
  }

  function dispatch(event: SchedulerEvent): void {
    if (event.type === "registered" || event.type === "standby") options.answered();
    if (event.type === "refused") return options.answered(new AllotError("full", event.message));
    attempt(
      () => callBack(callbacks, driver, event),
      (error) => {
        // Nobody will answer these now, and others may be waiting for them.
        if (event.type === "offers") for (const { id } of event.offers) driver.decline(id);
        if (callbacks.error) attempt(() => callbacks.error?.(error, driver), options.unhandled);
        else options.unhandled(error);
      },
    );
  }
  return { actor, driver };
}

function callBack(to: FrameworkCallbacks, driver: Driver, event: SchedulerEvent): unknown {
  switch (event.type) {
    case "registered":
      return to.registered?.({ id: driver.id, tasks: event.tasks }, driver);
    case "offers":
      return to.offers?.(event.offers.map(showOffer), driver);
    case "offerRescinded":
    case "wanted":
      return to[event.type]?.(event.id, driver);
    case "taskUpdate": {
      const { update, data } = event;
      return to.taskUpdate?.(
        data?.length ? { ...update, data: unpackValue(data) } : update,
        driver,
      );
    }
    case "revoked":
      return to.revoked?.({ taskId: event.taskId, way: event.way, graceMs: event.graceMs }, driver);
    case "executorMessage": {
      const { executorId, value } = event;
      return to.executorMessage?.({ executorId, message: unpackValue(value) }, driver);
    }
    case "executorLost":
      return to.executorLost?.(event.update, driver);
    case "agentLost":
      return to.agentLost?.(event.agent, driver);
    case "disconnected":
      return to.disconnected?.({ replaced: event.replaced }, driver);
    case "reconnected":
      return to.reconnected?.(driver);
    case "problem":
      throw new AllotError("invalid", event.message);
    case "standby":
    case "refused":
      return undefined;
  }
}

function showOffer(offer: WireOffer): Offer {
  const { id, agent, host, attributes, maxDurationMs, ports = [], load = null } = offer;
  const resources = toQuantities(offer.resources);
  const shown = { id, demandId: offer.demand, agent, host, resources, attributes, ports, load };
  return maxDurationMs === undefined ? shown : { ...shown, maxDurationMs };
}

const acceptsSchema = z.array(z.strictObject({ offerId: z.string(), tasks: z.array(z.unknown()) }));
const filterSchema = z.strictObject({ refuseFor: duration.optional() });
const stopSchema = z.strictObject({ keepTasks: z.boolean().optional() });

function createActions(state: Scheduler, options: SessionOptions, wake: () => void): Driver {
  const act = <Result>(action: () => Result): Result => {
    wake();
    return action();
  };
  const acceptAll = (given: unknown): void => {
    const accepts = parse("accept", acceptsSchema, given);
    const programs = new Map<string, Program>();
    const planned = accepts.flatMap(({ offerId, tasks }) =>
      tasks.map((task) => readLaunch(options, programs, offerId, task)),
    );
    const mistake = tasks.findMistake(state, planned) ?? findExcess(planned);
    if (mistake !== undefined) throw new AllotError("invalid", mistake);
    const offerIds = accepts.map(({ offerId }) => offerId);
    if (state.leaving === null) act(() => tasks.launch(state, offerIds, planned));
  };
  return {
    id: options.identity.framework,
    closed: options.closed,
    demand: (demand) => act(() => setDemand(state, readDemand(options, demand))),
    accept: (offerId, tasks) => acceptAll([{ offerId, tasks }]),
    acceptAll,
    decline(offerId, filter = {}) {
      const { refuseFor = tasks.DEFAULT_REFUSAL_MS } = parse("filter", filterSchema, filter);
      act(() => decline(state.driver, parse("offerId", z.string(), offerId), refuseFor));
    },
    suppress: () => act(() => setSuppressed(state, true)),
    revive: () => act(() => setSuppressed(state, false)),
    kill: (taskId) => act(() => tasks.killTask(state, parse("taskId", z.string(), taskId))),
    reconcile: () => act(() => tasks.reconcileTasks(state)),
    send(executorId, message) {
      const pipe = state.workers.get(executorId)?.pipe;
      if (pipe === undefined) return false;
      if (isFull(pipe)) {
        const unread = `${MAX_QUEUED_BYTES >> 20} MiB of messages unread`;
        throw new AllotError("full", `the executor ${executorId} has ${unread}`);
      }
      act(() => write(pipe, ["message", packed("the message", message)]));
      return true;
    },
    stop(given = {}) {
      const { keepTasks } = parse("stop", stopSchema, given);
      act(() => {
        state.leaving ??= keepTasks ? "resign" : "teardown";
      });
      return options.closed.catch(() => {});
    },
  };
}

function findExcess(planned: readonly tasks.Planned[]): string | undefined {
  const programs = [...new Set(planned.map(({ program }) => program))];
  const slots = planned.map(({ id, offer, resources, spec }) => [id, id, offer, resources, spec]);
  // Keys, which this leaves out, take less than this for each task.
  const bytes = pack([programs, slots]).length + 200 * planned.length;
  if (bytes <= MAX_ACCEPT_BYTES) return undefined;
  return `the tasks of one accept take more than ${MAX_ACCEPT_BYTES >> 20} MiB`;
}
