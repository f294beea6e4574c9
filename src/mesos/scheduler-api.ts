/** `POST /api/v1/scheduler`: checks each call, and hands it to its framework's subscription. */
import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { refuseRole } from "../frameworks/library/access.ts";
import { type Caller, hashOf } from "../gateway/access/auth.ts";
import type { Guard } from "../gateway/access/guard.ts";
import { ensure, keepNewest } from "../protocol/collections.ts";
import { nameSchema } from "../protocol/demand.ts";
import { type Logger, messageOf } from "../runtime/log.ts";
import type { Bus } from "../runtime/ports.ts";
import { runActor, type WakeableActor } from "../runtime/shell/shell.ts";
import { encodingAccepted } from "./codec.ts";
import { Framework, shareOf, type TaskObserver } from "./framework.ts";
import { type Call, can, Refusal, rolesOf, type Subscribe } from "./messages.ts";
import { Stream } from "./stream.ts";
import { Subscription, type Surroundings } from "./subscription.ts";

const MAX_ROLES = 100;
const MAX_RETIRED = 1000;

const MARK = /-u[0-9a-f]{12}$/;

const SUPPORTED = [
  "TEARDOWN",
  "ACCEPT",
  "DECLINE",
  "REVIVE",
  "KILL",
  "ACKNOWLEDGE",
  "RECONCILE",
  "REQUEST",
  "SUPPRESS",
  "UPDATE_FRAMEWORK",
];
const NEED_PAYLOAD = [
  "SUBSCRIBE",
  "ACCEPT",
  "DECLINE",
  "KILL",
  "SHUTDOWN",
  "ACKNOWLEDGE",
  "RECONCILE",
  "MESSAGE",
  "REQUEST",
  "UPDATE_FRAMEWORK",
];

interface SchedulerApiOptions extends Omit<Surroundings, "retire"> {
  readonly bus: Bus;
  readonly log: Logger;
  readonly guard: Guard;
  readonly observe: TaskObserver;
}

export class SchedulerApi {
  readonly frameworks = new Map<string, Framework>();
  readonly retired = new Map<string, Framework>();
  readonly #running = new Map<Framework, { subscription: Subscription; actor: WakeableActor }>();
  /** What gives each framework's place back to its user. */
  readonly #releases = new Map<string, () => void>();
  readonly #options: SchedulerApiOptions;

  constructor(options: SchedulerApiOptions) {
    this.#options = options;
  }

  /** Writes the response, or throws Refusal. */
  serve(call: Call, caller: Caller, request: IncomingMessage, response: ServerResponse): void {
    checkCall(call);
    const streamId = request.headers["mesos-stream-id"];
    this.retireExpired();
    if (call.type === "SUBSCRIBE" && call.subscribe) {
      const encoding = encodingAccepted(request.headers.accept);
      if (streamId !== undefined)
        throw new Refusal(400, "Subscribe calls should not include the 'Mesos-Stream-Id' header");
      const framework = this.#find(call.subscribe, caller);
      const stream = new Stream(response, "Event", encoding);
      const denial = findDenial(call.subscribe, caller) ?? this.#findOwner(framework, caller);
      if (denial !== undefined) this.#audit(call, caller, request, denial);
      const problem = findProblem(call.subscribe) ?? denial;
      if (problem !== undefined) return stream.end(problem);
      if (this.retired.has(framework.id)) return stream.end("Framework has been removed");
      return this.#subscribe(framework, call.subscribe, caller, stream);
    }
    const framework = this.frameworks.get(call.framework_id?.value ?? "");
    if (framework?.caller.user !== caller.user) throw new Refusal(400, "Framework cannot be found");
    const running = this.#running.get(framework);
    if (running === undefined) throw new Refusal(403, "Framework is not subscribed");
    if (streamId !== framework.stream?.id)
      throw new Refusal(400, "The 'Mesos-Stream-Id' header is missing, or not the current one");
    checkSupported(call);
    if (call.type === "UPDATE_FRAMEWORK" && call.update_framework) {
      const denial = findDenial(call.update_framework, framework.caller);
      if (denial !== undefined) this.#audit(call, caller, request, denial);
      update(framework, call.update_framework, denial);
    }
    running.subscription.take(call);
    running.actor.wake();
    response.writeHead(call.type === "UPDATE_FRAMEWORK" ? 200 : 202, { "Content-Length": 0 }).end();
  }

  retireExpired(): void {
    for (const framework of this.frameworks.values()) {
      if (performance.now() >= framework.expiresAtMs) this.#retire(framework);
    }
  }

  /** For a master that no longer leads. Frameworks keep their place with the next one. */
  async dropAll(): Promise<void> {
    const running = [...this.#running];
    this.#running.clear();
    for (const id of this.frameworks.keys()) this.#forget(id);
    for (const [framework] of running) framework.stream?.end();
    await Promise.all(running.map(([, { actor }]) => actor.close()));
  }

  /** The framework that a subscription names, or a new one if its user has room for it. */
  #find({ framework_info: info }: Subscribe, caller: Caller): Framework {
    const { guard, observe } = this.#options;
    const id = info.id?.value || `${randomUUID()}${markOf(caller)}`;
    const known = this.frameworks.get(id);
    if (known === undefined) guard.limiter.frameworks.check(caller.user);
    return known ?? new Framework(id, info, caller, observe);
  }

  /** A new leader knows no framework yet, but the ids that allot makes show whose they are. */
  #findOwner({ id, caller: owner }: Framework, caller: Caller): string | undefined {
    const isAnothers =
      owner.user !== caller.user || (MARK.test(id) && !id.endsWith(markOf(caller)));
    return isAnothers ? "The framework is another user's" : undefined;
  }

  #audit(call: Call, caller: Caller, request: IncomingMessage, denial: string): void {
    const target = call.framework_id?.value ?? "";
    this.#options.guard.auditor.refused({ caller, request, action: "mesosCall", target }, denial);
  }

  #subscribe(framework: Framework, subscribe: Subscribe, caller: Caller, stream: Stream): void {
    const { bus, guard, log } = this.#options;
    const { id } = framework;
    const info = { ...subscribe.framework_info, id: { value: id } };
    ensure(this.#releases, id, () => guard.limiter.frameworks.take(caller.user));
    void this.#running.get(framework)?.actor.close();
    framework.stream?.end("Framework failed over");
    Object.assign(framework, { info, caller, stream, expiresAtMs: Infinity });
    this.frameworks.set(id, framework);
    const around = { ...this.#options, retire: () => this.#retire(framework) };
    const subscription = new Subscription(framework, stream, subscribe.suppressed_roles, around);
    const actor = runActor(subscription, { bus, log });
    this.#running.set(framework, { subscription, actor });
    actor.done.catch((error) => {
      log.error({ framework: id, problem: messageOf(error) }, "a Mesos subscription failed");
      stream.end("Internal error");
    });
    stream.onClose(() => {
      if (this.#running.get(framework)?.actor !== actor) return;
      this.#running.delete(framework);
      framework.stream = null;
      framework.expiresAtMs = performance.now() + framework.failoverTimeoutMs;
      actor.stop().catch(() => {});
    });
  }

  #forget(id: string): void {
    this.frameworks.delete(id);
    this.#releases.get(id)?.();
    this.#releases.delete(id);
  }

  #retire(framework: Framework): void {
    this.#forget(framework.id);
    this.retired.set(framework.id, framework);
    keepNewest(this.retired, MAX_RETIRED);
    framework.tasks.known.clear();
  }
}

function checkCall(call: Call): void {
  const { type, framework_id, acknowledge } = call;
  if (type === undefined) throw new Refusal(400, "Expecting 'type' to be present");
  const key = type.toLowerCase();
  if (NEED_PAYLOAD.includes(type) && !(key in call))
    throw new Refusal(400, `Expecting '${key}' to be present`);
  if (type !== "SUBSCRIBE" && !framework_id)
    throw new Refusal(400, "Expecting 'framework_id' to be present");
  const info = (call.subscribe ?? call.update_framework)?.framework_info;
  if (info && (framework_id?.value ?? "") !== (info.id?.value ?? "")) {
    throw new Refusal(400, "'framework_id' differs from 'framework_info.id'");
  }
  if (acknowledge && Buffer.from(acknowledge.uuid, "base64").length !== 16) {
    throw new Refusal(400, "Expecting 'uuid' to be 16 bytes");
  }
}

function checkSupported({ type = "", accept }: Call): void {
  if (!SUPPORTED.includes(type)) throw new Refusal(501, `allot does not support the call ${type}`);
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

function markOf({ user }: Caller): string {
  return `-u${hashOf(user).slice(0, 12)}`;
}

function findDenial({ framework_info: info }: Subscribe, caller: Caller): string | undefined {
  const denied = rolesOf(info).find((role) => refuseRole(caller, shareOf(role, caller)));
  return denied === undefined ? undefined : `Not authorized to use the role ${denied}`;
}

function update(framework: Framework, subscribe: Subscribe, denial: string | undefined): void {
  const { framework_info: info } = subscribe;
  const problem = findProblem(subscribe) ?? denial;
  if (problem !== undefined) throw new Refusal(400, problem);
  if ((info.failover_timeout ?? 0) !== (framework.info.failover_timeout ?? 0)) {
    throw new Refusal(400, "To change the failover timeout, subscribe again");
  }
  framework.info = info;
}
