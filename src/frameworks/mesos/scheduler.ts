/** One subscription of a Mesos framework, as an ordinary scheduler. Calls go in, and events out. */
import type { Actor } from "../../actors/actor.ts";
import { kill } from "../../actors/framework/actions.ts";
import { type DriverEvent, track } from "../../actors/framework/driver.ts";
import { createSkeleton, exit, schedulerActor } from "../../actors/framework/skeleton.ts";
import { FRAMEWORK_LINK, type LinkTiming } from "../../actors/settings.ts";
import { createTimers, nextAtMs, takeDue } from "../../actors/timers.ts";
import type { Turn } from "../../actors/turn.ts";
import { address } from "../../protocol/address.ts";
import { advance } from "../../statecharts/chart.ts";
import {
  type MesosSubscriptionEvent,
  mesosSubscriptionChart,
} from "../../statecharts/mesos-subscription.ts";
import { type FrameworkInfo, rolesOf, type Subscribe } from "./messages.ts";
import { acceptOffers, declineOffers, presentOffers, revive, stateDemands } from "./offers.ts";
import { answerSurveyed, hearUpdate, lookUp, reportTask } from "./reconcile.ts";
import type { MesosScheduler, Owner } from "./state.ts";
import { acknowledge, deliver } from "./tasks.ts";

/** How long it waits for the master to confirm a TEARDOWN. After that, the failover timeout acts. */
const LEAVE_PATIENCE_MS = 5000;

interface MesosConfig {
  readonly id: string;
  readonly instance: string;
  readonly owner: Owner;
  readonly subscribe: Subscribe;
  readonly uuidPrefix: string;
  /** The framework's last subscription to this master, whose tasks it takes over. */
  readonly earlier?: MesosScheduler | undefined;
  readonly link?: LinkTiming;
}

export function createMesosScheduler(config: MesosConfig): Actor<MesosScheduler> {
  const { id, owner, subscribe, uuidPrefix, earlier } = config;
  const info = { ...subscribe.framework_info, id: { value: id } };
  const name = info.name.replace(/[\s\p{C}]+/gu, "-").slice(0, 100) || "mesos";
  const initial: MesosScheduler = {
    ...createSkeleton({ name, failoverTimeoutMs: failoverTimeoutMs(info), takeOver: true }),
    ...{ id, owner, info, uuidPrefix, uuids: 0, calls: [], events: [], changes: [] },
    subscription: { state: mesosSubscriptionChart.initial, expiresAtMs: Infinity },
    tasks: earlier?.tasks ?? new Map(),
    completed: earlier?.completed ?? [],
    resendTimers: createTimers(),
    questions: new Map(),
    surveyed: new Set(),
    awaited: new Set(),
    suppressed: new Set(subscribe.suppressed_roles),
    filters: new Map(),
  };
  return schedulerActor(initial, {
    address: address("framework", `${owner.user}/mesos-${id}`, config.instance),
    timing: config.link ?? FRAMEWORK_LINK,
    leavePatienceMs: LEAVE_PATIENCE_MS,
    activate,
    event: react,
    settle,
    wakeAtMs: (state) => nextAtMs(state.resendTimers),
  });
}

function failoverTimeoutMs({ failover_timeout: seconds = 0 }: FrameworkInfo): number {
  return Math.min(1000 * seconds, Number.MAX_SAFE_INTEGER);
}

/** Also for its owner, who sees the stream close, and keeps the state once the actor has exited. */
export function moveSubscription(state: MesosScheduler, event: MesosSubscriptionEvent): void {
  const { subscription } = state;
  for (const action of advance(mesosSubscriptionChart, subscription, event)) {
    if (action === "tellSubscribed") state.events.push({ type: "SUBSCRIBED" });
    else if (action === "forgetTasks") state.tasks.clear();
    else subscription.expiresAtMs = event.nowMs + failoverTimeoutMs(state.info);
  }
}

function activate(turn: Turn, state: MesosScheduler): void {
  moveSubscription(state, { type: "promoted", nowMs: turn.nowMs });
  for (const task of state.tasks.values()) {
    if (task.state !== "ended") track(state.driver, task.id, task.agentId);
    if (task.state === "killing") kill(state.driver, task.id);
    deliver(turn, state, task);
  }
}

function react(turn: Turn, state: MesosScheduler, event: DriverEvent): void {
  const { events } = state;
  const end = (type: "closed" | "removed", message: string): void => {
    events.push({ type: "ERROR", error: { message } });
    moveSubscription(state, { type, nowMs: turn.nowMs });
    exit(state);
  };
  switch (event.type) {
    case "offers":
      return presentOffers(turn, state, event.offers);
    case "rescind":
      return void events.push({ type: "RESCIND", rescind: { offer_id: { value: event.offer } } });
    case "update":
      return hearUpdate(turn, state, event.agent, event.update);
    case "agent":
      if (event.state === "lost")
        events.push({ type: "FAILURE", failure: { agent_id: { value: event.agent } } });
      return;
    case "deposed":
      return end("closed", "Framework failed over");
    case "removed":
      return end("removed", "Framework has been removed");
    case "refused":
    case "problem":
      return end("closed", event.message);
    default:
  }
}

function settle(turn: Turn, state: MesosScheduler): undefined {
  const { driver, tasks } = state;
  // An agent keeps each outcome until the framework itself has acknowledged it.
  for (const [agent, ids] of driver.acknowledgements) {
    const released = ids.filter((id) => !tasks.has(id));
    if (released.length > 0) driver.acknowledgements.set(agent, released);
    else driver.acknowledgements.delete(agent);
  }
  for (const call of state.calls.splice(0)) obey(turn, state, call);
  answerSurveyed(turn, state);
  for (const id of takeDue(state.resendTimers, turn.nowMs)) {
    const task = tasks.get(id);
    if (task !== undefined) deliver(turn, state, task, task.resends + 1);
  }
  stateDemands(turn, state);
}

function obey(
  turn: Turn,
  state: MesosScheduler,
  { call, agents }: MesosScheduler["calls"][number],
): void {
  const named = (roles: string[] = []): string[] =>
    roles.length > 0 ? roles : rolesOf(state.info);
  const { type, accept, decline, acknowledge: ack, reconcile, update_framework: update } = call;
  if (type === "ACCEPT" && accept) acceptOffers(turn, state, accept);
  if (type === "DECLINE" && decline) declineOffers(turn, state, decline);
  if (type === "REVIVE") revive(state, named(call.revive?.roles));
  if (type === "SUPPRESS")
    for (const role of named(call.suppress?.roles)) state.suppressed.add(role);
  if (type === "ACKNOWLEDGE" && ack) acknowledge(turn, state, ack.task_id.value, ack.uuid);
  if (type === "KILL" && call.kill) lookUp(turn, state, [call.kill], true, agents);
  if (type === "TEARDOWN") state.leaving = "teardown";
  if (type === "UPDATE_FRAMEWORK" && update) {
    state.info = update.framework_info;
    state.suppressed = new Set(update.suppressed_roles);
  }
  if (type === "RECONCILE" && reconcile) {
    if (reconcile.tasks.length > 0) lookUp(turn, state, reconcile.tasks, false, agents);
    else for (const task of state.tasks.values()) reportTask(turn, state, task);
  }
}
