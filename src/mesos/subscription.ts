/** One subscription, as an ordinary scheduler on the common driver. */
import type { Actor, Effect, Input, Time } from "../actors/actor.ts";
import { kill, resign } from "../actors/framework/actions.ts";
import {
  checkLink,
  createDriver,
  type Driver,
  type DriverEvent,
  flush,
  receive,
  resume,
  track,
} from "../actors/framework/driver.ts";
import { dial, dialerWakeAtMs, post } from "../actors/link/dialer.ts";
import { FRAMEWORK_LINK } from "../actors/settings.ts";
import { startTurn, type Turn } from "../actors/turn.ts";
import { type Address, address, EVERYONE } from "../protocol/address.ts";
import { append } from "../protocol/collections.ts";
import type { Update } from "../protocol/slot.ts";
import type { Framework } from "./framework.ts";
import { type Call, can, rolesOf, type TaskName } from "./messages.ts";
import { OfferDesk } from "./offer-desk.ts";
import { HEARTBEAT_SECONDS, type Stream } from "./stream.ts";
import { stateOf, statusOf, type Task, verdictOf } from "./tasks.ts";

/** Agents get this long to tell a new subscription of its tasks, before any is called unknown. */
const SETTLING_MS = 2000;
const MAX_DEFERRED = 100_000;

/** What the server knows and the driver does not. */
export interface Surroundings {
  readonly masterInfo: object;
  /** Whether that agent, or with no id any, may yet turn out to have a task. */
  isAway(agentId: string | undefined): boolean;
  /** The master has removed the framework. */
  retire(): void;
}

export class Subscription implements Actor<null> {
  readonly address: Address;
  readonly state = null;
  readonly #framework: Framework;
  readonly #stream: Stream;
  readonly #around: Surroundings;
  readonly #driver: Driver;
  readonly #desk: OfferDesk;
  #calls: Call[] = [];
  /** Tasks that it was asked about and does not know yet. */
  #deferred: { name: TaskName; kills: boolean }[] = [];
  #settledAtMs = Infinity;
  #isOver = false;

  constructor(
    framework: Framework,
    stream: Stream,
    suppressed: readonly string[],
    around: Surroundings,
  ) {
    const { id, caller, info, failoverTimeoutMs } = framework;
    this.address = address("framework", `${caller.user}/mesos-${id}`, stream.id);
    this.#framework = framework;
    this.#stream = stream;
    this.#around = around;
    const name = info.name.replace(/[\s\p{C}]+/gu, "-").slice(0, 100) || "mesos";
    this.#driver = createDriver({ name, failoverTimeoutMs, takeOver: true });
    this.#desk = new OfferDesk(framework, this.#driver, suppressed);
  }

  /** For the next step. */
  take(call: Call): void {
    this.#calls.push(call);
  }

  step(_: null, inputs: readonly Input[], time: Time): readonly Effect[] {
    const turn = startTurn(time, FRAMEWORK_LINK);
    const driver = this.#driver;
    const { tasks } = this.#framework;
    const react = (event: DriverEvent): void => this.#react(turn, event);
    for (const input of inputs) {
      if (input.type === "frame") receive(turn, driver, input.from, input.frame, react);
      if (input.type !== "start") continue;
      turn.effects.push({ type: "listen", groups: [EVERYONE] });
      dial(driver.dialer, turn.nowMs);
    }
    checkLink(turn, driver, react);
    // An agent keeps each outcome until the framework itself has acknowledged it.
    for (const [agent, ids] of driver.acknowledgements) {
      driver.acknowledgements.set(
        agent,
        ids.filter((id) => !tasks.known.has(id)),
      );
    }
    for (const call of this.#calls.splice(0)) this.#obey(turn, call);
    if (turn.nowMs >= this.#settledAtMs) {
      for (const { name, kills } of this.#deferred.splice(0)) this.#lookUp(turn, name, kills);
    }
    tasks.resendDue(turn.nowMs);
    this.#desk.stateDemands(turn);
    const isStopping = inputs.some(({ type }) => type === "stop");
    if (isStopping) resign(driver);
    flush(turn, driver);
    if (isStopping || this.#isOver) turn.effects.push({ type: "exit" });
    return turn.effects;
  }

  wakeAtMs(): number {
    const settlesAtMs = this.#deferred.length > 0 ? this.#settledAtMs : Infinity;
    return Math.min(
      dialerWakeAtMs(this.#driver.dialer, FRAMEWORK_LINK),
      this.#framework.tasks.wakeAtMs,
      settlesAtMs,
    );
  }

  snapshot(): null {
    return null;
  }

  #react(turn: Turn, event: DriverEvent): void {
    const stream = this.#stream;
    switch (event.type) {
      case "promoted":
        return this.#open(turn);
      case "connected":
        this.#settledAtMs = turn.nowMs + SETTLING_MS;
        return;
      case "offers":
        return this.#desk.present(turn, event.offers);
      case "rescind":
        return stream.send({ type: "RESCIND", rescind: { offer_id: { value: event.offer } } });
      case "update":
        return this.#record(turn, event.agent, event.update);
      case "agent":
        if (event.state === "lost")
          stream.send({ type: "FAILURE", failure: { agent_id: { value: event.agent } } });
        return;
      case "deposed":
        return this.#end("Framework failed over");
      case "removed":
        this.#around.retire();
        return this.#end("Framework has been removed");
      case "refused":
      case "problem":
        return this.#end(event.message);
      default:
    }
  }

  #open(turn: Turn): void {
    const { id, tasks } = this.#framework;
    for (const task of tasks.known.values())
      if (!task.hasEnded) track(this.#driver, task.id, task.agentId);
    resume(this.#driver);
    const subscribed = {
      framework_id: { value: id },
      heartbeat_interval_seconds: HEARTBEAT_SECONDS,
      master_info: this.#around.masterInfo,
    };
    this.#stream.open({ type: "SUBSCRIBED", subscribed });
    tasks.resendAll(turn.nowMs);
  }

  #end(error: string): void {
    this.#isOver = true;
    this.#stream.end(error);
  }

  #record(turn: Turn, agentId: string | undefined, update: Update): void {
    const { tasks } = this.#framework;
    const task = tasks.known.get(update.task);
    if (agentId !== undefined)
      return tasks.record(task ?? tasks.add(update.task, agentId), update, turn.nowMs);
    if (task === undefined) return;
    // The master's own refusal is sent once, and needs no acknowledgement.
    const status = statusOf(task.id, task.agentId, {
      ...verdictOf(update),
      source: "SOURCE_MASTER",
    });
    task.statuses.push(status);
    tasks.forget(task);
    this.#framework.sendStatus(status);
  }

  #obey(turn: Turn, call: Call): void {
    const { info, tasks } = this.#framework;
    const named = (roles: string[] = []): string[] => (roles.length > 0 ? roles : rolesOf(info));
    const { type, accept, decline, acknowledge, reconcile, update_framework } = call;
    if (type === "ACCEPT" && accept) this.#desk.accept(turn, accept);
    if (type === "DECLINE" && decline) this.#desk.decline(turn, decline.offer_ids, decline.filters);
    if (type === "REVIVE") this.#desk.revive(named(call.revive?.roles));
    if (type === "KILL" && call.kill) this.#lookUp(turn, call.kill, true);
    if (type === "TEARDOWN") post(this.#driver.dialer, { type: "teardown" });
    if (type === "UPDATE_FRAMEWORK") this.#desk.suppressed.clear();
    if (type === "SUPPRESS" || type === "UPDATE_FRAMEWORK") {
      const roles =
        type === "SUPPRESS"
          ? named(call.suppress?.roles)
          : (update_framework?.suppressed_roles ?? []);
      for (const role of roles) this.#desk.suppressed.add(role);
    }
    if (type === "ACKNOWLEDGE" && acknowledge) {
      const done = tasks.acknowledge(
        acknowledge.task_id.value,
        Buffer.from(acknowledge.uuid, "base64"),
        turn.nowMs,
      );
      if (done !== undefined) append(this.#driver.acknowledgements, done.agentId, done.id);
    }
    if (type === "RECONCILE" && reconcile) {
      for (const name of reconcile.tasks) this.#lookUp(turn, name, false);
      if (reconcile.tasks.length === 0) for (const task of tasks.known.values()) this.#report(task);
    }
  }

  #lookUp(turn: Turn, name: TaskName, kills: boolean): void {
    const { tasks } = this.#framework;
    const [id, agentId] = [name.task_id.value, name.agent_id?.value];
    const task = tasks.known.get(id);
    if (task !== undefined) {
      if (!kills) this.#report(task);
      else if ((agentId ?? task.agentId) === task.agentId) this.#kill(turn, task);
    } else if (turn.nowMs < this.#settledAtMs) {
      if (this.#deferred.length < MAX_DEFERRED) this.#deferred.push({ name, kills });
    } else if (!this.#around.isAway(agentId)) {
      const state = agentId === undefined ? "TASK_UNKNOWN" : "TASK_GONE";
      const verdict = { state, reason: "REASON_RECONCILIATION", message: "The task is unknown" };
      this.#framework.sendStatus(statusOf(id, agentId, verdict));
    }
  }

  #kill(turn: Turn, task: Task): void {
    const { info, tasks } = this.#framework;
    if (stateOf(task) === "TASK_RUNNING" && can(info, "TASK_KILLING_STATE")) {
      tasks.append(task, { state: "TASK_KILLING" }, turn.nowMs);
    }
    kill(this.#driver, task.id);
  }

  #report(task: Task): void {
    const state = task.statuses[task.acknowledged]?.state ?? stateOf(task);
    const status = statusOf(task.id, task.agentId, { state, reason: "REASON_RECONCILIATION" });
    this.#framework.sendStatus({ ...status, executor_id: { value: task.id } });
  }
}
