/** `POST /api/v1/scheduler`: checks each call, and hands it to its framework's subscription. */

import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { refuseRole } from "../frameworks/library/access.ts";
import { can, type MesosCall, rolesOf, type Subscribe } from "../frameworks/mesos/messages.ts";
import { createMesosScheduler, moveSubscription } from "../frameworks/mesos/scheduler.ts";
import {
  isConnected,
  type MesosScheduler,
  type Owner,
  shareOf,
  type TaskChange,
} from "../frameworks/mesos/state.ts";
import type { Caller } from "../gateway/access/auth.ts";
import type { Guard } from "../gateway/access/guard.ts";
import { markOf } from "../gateway/relay/mesos-ids.ts";
import { keepNewest } from "../protocol/collections.ts";
import { nameSchema } from "../protocol/demand.ts";
import { type Logger, messageOf } from "../runtime/log.ts";
import type { Bus } from "../runtime/ports.ts";
import { runActor, type WakeableActor } from "../runtime/shell/shell.ts";
import { encodingAccepted } from "./codec.ts";
import { Refusal } from "./refusal.ts";
import { HEARTBEAT_SECONDS, Stream } from "./stream.ts";

const MAX_ROLES = 100;
const MAX_RETIRED = 1000;

const MARK = /-u[0-9a-f]{12}$/;

/** The calls that allot serves. Those of the second list must bring a field of their own name. */
const BARE_CALLS = ["TEARDOWN", "REVIVE", "SUPPRESS"];
const CALLS = "SUBSCRIBE ACCEPT DECLINE KILL ACKNOWLEDGE RECONCILE REQUEST UPDATE_FRAMEWORK".split(
  " ",
);

interface SchedulerApiOptions {
  readonly bus: Bus;
  readonly log: Logger;
  readonly guard: Guard;
  readonly masterInfo: object;
  observe(framework: MesosScheduler, change: TaskChange): void;
}

/**
 * For each subscription. Mesos's own client opens a second connection, says nothing on it until it
 * has a call to make, and takes its loss for the master's. The other is room for a reconnection.
 */
const IDLE_CONNECTIONS = 2;

/** A framework's latest subscription, open or not. */
interface Subscription {
  readonly state: MesosScheduler;
  readonly stream: Stream;
  readonly actor: WakeableActor;
  /** Gives the framework's place back to its user. */
  readonly release: () => void;
}

export class SchedulerApi {
  /** Both by the framework's id. */
  readonly subscriptions = new Map<string, Subscription>();
  readonly retired = new Map<string, MesosScheduler>();
  readonly #options: SchedulerApiOptions;

  constructor(options: SchedulerApiOptions) {
    this.#options = options;
  }

  /** Writes the response, or throws Refusal. KILL and RECONCILE need the ids of the `agents`. */
  serve(
    call: MesosCall,
    agents: ReadonlySet<string>,
    caller: Caller,
    request: IncomingMessage,
    response: ServerResponse,
  ): void {
    checkCall(call);
    this.retireRemoved();
    const { guard } = this.#options;
    const streamId = request.headers["mesos-stream-id"];
    const target = call.framework_id?.value ?? "";
    const known = this.subscriptions.get(target);
    const audited = (denial: string | undefined): string | undefined => {
      if (denial) guard.auditor.refused({ caller, request, action: "mesosCall", target }, denial);
      return denial;
    };
    if (call.type === "SUBSCRIBE" && call.subscribe) {
      const encoding = encodingAccepted(request.headers.accept);
      if (streamId !== undefined)
        throw new Refusal(400, "Subscribe calls should not include the 'Mesos-Stream-Id' header");
      if (known === undefined) guard.limiter.frameworks.check(caller.user);
      const stream = new Stream(response, "Event", encoding);
      const denial = audited(
        findDenial(call.subscribe, caller) ?? findOwner(target, known, caller),
      );
      const problem = findProblem(call.subscribe) ?? denial;
      if (problem !== undefined) return stream.end(problem);
      if (this.retired.has(target)) return stream.end("Framework has been removed");
      stream.onClose(guard.anonymous.spare(request.socket, IDLE_CONNECTIONS));
      return this.#subscribe(
        target || `${randomUUID()}${markOf(caller)}`,
        call.subscribe,
        caller,
        stream,
      );
    }
    if (known?.state.owner.user !== caller.user)
      throw new Refusal(400, "Framework cannot be found");
    const { state, stream, actor } = known;
    if (!isConnected(state)) throw new Refusal(403, "Framework is not subscribed");
    if (streamId !== stream.id)
      throw new Refusal(400, "The 'Mesos-Stream-Id' header is missing, or not the current one");
    checkSupported(call);
    const update = call.type === "UPDATE_FRAMEWORK" ? call.update_framework : undefined;
    if (update) checkUpdate(state, update, audited(findDenial(update, state.owner)));
    state.calls.push({ call, agents });
    actor.wake();
    response.writeHead(update ? 200 : 202, { "Content-Length": 0 }).end();
  }

  retireRemoved(): void {
    for (const [id, { state, release }] of this.subscriptions) {
      moveSubscription(state, { type: "tick", nowMs: performance.now() });
      if (state.subscription.state !== "removed") continue;
      release();
      this.subscriptions.delete(id);
      keepNewest(this.retired.set(id, state), MAX_RETIRED);
    }
  }

  /** For a master that no longer leads. Frameworks keep their place with the next one. */
  async dropAll(): Promise<void> {
    const all = [...this.subscriptions.values()];
    this.subscriptions.clear();
    for (const { release } of all) release();
    await Promise.all(all.map(({ actor }) => actor.close()));
  }

  #subscribe(id: string, subscribe: Subscribe, caller: Caller, stream: Stream): void {
    const { bus, guard, log } = this.#options;
    const earlier = this.subscriptions.get(id);
    const release = earlier?.release ?? guard.limiter.frameworks.take(caller.user);
    earlier?.stream.end("Framework failed over");
    void earlier?.actor.close();
    const { state, step, ...rest } = createMesosScheduler({
      ...{ id, subscribe, instance: stream.id, earlier: earlier?.state },
      owner: { user: caller.user, admin: caller.admin, roles: caller.roles },
      uuidPrefix: Buffer.from(stream.id.replaceAll("-", ""), "hex").toString("base64", 0, 12),
    });
    const stepAndTell: typeof step = (...args) => {
      const effects = step(...args);
      this.#tell(state, stream);
      return effects;
    };
    const actor = runActor({ ...rest, state, step: stepAndTell }, { bus, log });
    this.subscriptions.set(id, { state, stream, actor, release });
    actor.done.then(
      () => stream.end(),
      (error) => {
        log.error({ framework: id, problem: messageOf(error) }, "a Mesos subscription failed");
        stream.end("Internal error");
      },
    );
    stream.onClose(() => {
      moveSubscription(state, { type: "closed", nowMs: performance.now() });
      actor.stop().catch(() => {});
    });
  }

  #tell(state: MesosScheduler, stream: Stream): void {
    const { observe, masterInfo: master_info } = this.#options;
    for (const change of state.changes.splice(0)) observe(state, change);
    for (const event of state.events.splice(0)) {
      if (event.type === "ERROR") stream.end(event.error.message);
      else if (event.type !== "SUBSCRIBED") stream.send(event);
      else {
        const beat = { heartbeat_interval_seconds: HEARTBEAT_SECONDS };
        stream.open({
          ...event,
          subscribed: { framework_id: state.info.id, ...beat, master_info },
        });
      }
    }
  }
}

/** A new leader knows no framework yet, but the ids that allot makes show whose they are. */
function findOwner(
  id: string,
  known: Subscription | undefined,
  caller: Caller,
): string | undefined {
  const isAnothers =
    (known && known.state.owner.user !== caller.user) ||
    (MARK.test(id) && !id.endsWith(markOf(caller)));
  return isAnothers ? "The framework is another user's" : undefined;
}

function checkCall(call: MesosCall): void {
  const { type, framework_id, acknowledge } = call;
  if (type === undefined) throw new Refusal(400, "Expecting 'type' to be present");
  const key = type.toLowerCase();
  if ([...CALLS, "SHUTDOWN", "MESSAGE"].includes(type) && !(key in call))
    throw new Refusal(400, `Expecting '${key}' to be present`);
  if (type !== "SUBSCRIBE" && !framework_id)
    throw new Refusal(400, "Expecting 'framework_id' to be present");
  const info = (call.subscribe ?? call.update_framework)?.framework_info;
  if (info && (framework_id?.value ?? "") !== (info.id?.value ?? "")) {
    throw new Refusal(400, "'framework_id' differs from 'framework_info.id'");
  }
  if (acknowledge === undefined) return;
  const uuid = Buffer.from(acknowledge.uuid, "base64");
  if (uuid.length !== 16) throw new Refusal(400, "Expecting 'uuid' to be 16 bytes");
  // Base64 has several spellings, and the scheduler compares text.
  acknowledge.uuid = uuid.toString("base64");
}

function checkSupported({ type = "", accept }: MesosCall): void {
  if (![...BARE_CALLS, ...CALLS].includes(type))
    throw new Refusal(501, `allot does not support the call ${type}`);
  const other = accept?.operations.find(({ type }) => type !== "LAUNCH" && type !== "LAUNCH_GROUP");
  if (other !== undefined)
    throw new Refusal(501, `allot does not support the operation ${other.type ?? "UNKNOWN"}`);
}

function findProblem(subscribe: Subscribe): string | undefined {
  const { framework_info: info, suppressed_roles, offer_constraints } = subscribe;
  const roles = rolesOf(info);
  if (can(info, "MULTI_ROLE") ? info.role !== undefined : info.roles.length > 0) {
    return "'roles' needs the MULTI_ROLE capability, which forbids 'role'";
  }
  if (roles.length > MAX_ROLES) return `A framework may have ${MAX_ROLES} roles`;
  if (roles.some((role) => !nameSchema.safeParse(role).success)) return "A role's name is invalid";
  if (suppressed_roles.some((role) => !roles.includes(role)))
    return "A suppressed role is not one of its roles";
  if (!/^[!-.0-~]{0,90}$/.test(info.id?.value ?? ""))
    return "A framework's id is at most 90 printable characters, with no slash";
  if (!((info.failover_timeout ?? 0) >= 0)) return "The failover timeout must not be negative";
  if (offer_constraints?.role_constraints.length) return "allot does not support offer constraints";
  return undefined;
}

function findDenial({ framework_info: info }: Subscribe, caller: Owner): string | undefined {
  const denied = rolesOf(info).find((role) => refuseRole(caller, shareOf(role, caller)));
  return denied === undefined ? undefined : `Not authorized to use the role ${denied}`;
}

function checkUpdate(
  { info }: MesosScheduler,
  update: Subscribe,
  denial: string | undefined,
): void {
  const problem = findProblem(update) ?? denial;
  if (problem !== undefined) throw new Refusal(400, problem);
  if ((update.framework_info.failover_timeout ?? 0) !== (info.failover_timeout ?? 0))
    throw new Refusal(400, "To change the failover timeout, subscribe again");
}
