/** One subscription's offers: its demands, its filters, and what it does with what it is offered. */
import { accept, decline, demand, setCount } from "../actors/framework/actions.ts";
import type { Driver } from "../actors/framework/driver.ts";
import type { Turn } from "../actors/turn.ts";
import type { Offer } from "../protocol/demand.ts";
import type { Launch } from "../protocol/messages.ts";
import { add, excess, fits, NONE, type Resources } from "../protocol/resources.ts";
import { type Framework, shareOf } from "./framework.ts";
import { type Call, type Filters, type Id, rolesOf, type TaskInfo } from "./messages.ts";
import { toOffer } from "./offers.ts";
import { toLaunch } from "./task-info.ts";
import { statusOf } from "./tasks.ts";

/** Running, or ended and not acknowledged. At this many a framework is offered nothing more. */
const MAX_TASKS = 20_000;
const PORTS_PER_OFFER = 100;
/** 0.01 CPU, as in Mesos. */
const LEAST_OFFER: Resources = { cpus: 10 };
const DEFAULT_REFUSAL_SECONDS = 5;
const MAX_REFUSAL_SECONDS = 31_536_000;
/** A filter lets a larger offer through, so a filtered agent is looked at again this often. */
const RECHECK_MS = 1000;
const LEAST_REFUSAL_MS = 100;

export class OfferDesk {
  readonly suppressed: Set<string>;
  readonly #framework: Framework;
  readonly #driver: Driver;
  /** By role and agent. */
  readonly #filters = new Map<string, { role: string; resources: Resources; untilMs: number }>();

  constructor(framework: Framework, driver: Driver, suppressed: readonly string[]) {
    this.#framework = framework;
    this.#driver = driver;
    this.suppressed = new Set(suppressed);
  }

  /** One open-ended demand for each role that wants offers. */
  stateDemands(turn: Turn): void {
    const { info, tasks, caller } = this.#framework;
    const roles =
      tasks.known.size < MAX_TASKS
        ? rolesOf(info).filter((role) => !this.suppressed.has(role))
        : [];
    for (const id of this.#driver.demands.keys())
      if (!roles.includes(id)) setCount(this.#driver, id, 0);
    for (const role of roles.filter((id) => !this.#driver.demands.has(id))) {
      const wish = { resources: LEAST_OFFER, count: 1e6, openEnded: true, ports: PORTS_PER_OFFER };
      demand(turn, this.#driver, {
        id: role,
        role: shareOf(role, caller),
        user: caller.user,
        ...wish,
      });
    }
  }

  revive(roles: readonly string[]): void {
    for (const role of roles) this.suppressed.delete(role);
    for (const [key, { role }] of this.#filters)
      if (roles.includes(role)) this.#filters.delete(key);
    this.#driver.actions.push({ type: "revive" });
  }

  present({ nowMs }: Turn, offers: readonly Offer[]): void {
    const { info, stream } = this.#framework;
    const shown = offers.filter((offer) => {
      const filter = this.#filters.get(keyOf(offer));
      const leftMs = filter && fits(offer.resources, filter.resources) ? filter.untilMs - nowMs : 0;
      if (leftMs <= 0 && this.#driver.demands.has(offer.demand)) return true;
      decline(this.#driver, offer.id, Math.max(LEAST_REFUSAL_MS, Math.min(leftMs, RECHECK_MS)));
      return false;
    });
    if (shown.length > 0)
      stream?.send({
        type: "OFFERS",
        offers: { offers: shown.map((offer) => toOffer(info, offer)) },
      });
  }

  decline(turn: Turn, ids: readonly Id[], filters: Filters | undefined): void {
    for (const offer of ids.flatMap(({ value }) => this.#driver.offers.get(value) ?? [])) {
      this.#filter(turn, offer, offer.resources, filters);
      decline(this.#driver, offer.id, LEAST_REFUSAL_MS);
    }
  }

  accept(turn: Turn, { offer_ids, operations, filters }: NonNullable<Call["accept"]>): void {
    const offers = offer_ids.flatMap(({ value }) => this.#driver.offers.get(value) ?? []);
    const tasks = operations.flatMap(({ launch }) => launch?.task_infos ?? []);
    const grouped = operations.flatMap(({ launch_group }) => launch_group?.task_group.tasks ?? []);
    const [first] = offers;
    const isWhole = new Set(offers).size === offer_ids.length;
    if (first === undefined || !isWhole || offers.some((offer) => keyOf(offer) !== keyOf(first))) {
      const message =
        "The offers are no longer valid, are repeated, or are not of one agent and role";
      for (const task of [...tasks, ...grouped])
        this.#refuse(task, "TASK_DROPPED", "REASON_INVALID_OFFERS", message);
      for (const { id } of offers) decline(this.#driver, id, 0);
      return;
    }
    for (const task of grouped) {
      this.#refuse(
        task,
        "TASK_ERROR",
        "REASON_TASK_GROUP_INVALID",
        "allot does not support task groups",
      );
    }
    const { launches, left } = this.#plan(first, offers, tasks);
    if (launches.length === 0) return this.decline(turn, offer_ids, filters);
    accept(
      this.#driver,
      launches,
      offers.map(({ id }) => id),
    );
    this.#filter(turn, first, left, filters);
  }

  #plan(
    first: Offer,
    offers: readonly Offer[],
    tasks: readonly TaskInfo[],
  ): { launches: Launch[]; left: Resources } {
    const { tasks: table, caller } = this.#framework;
    const { agentId, id: offerId } = first;
    let left = offers.reduce((sum, { resources }) => add(sum, resources), NONE);
    const fixed = {
      agentId,
      offerId,
      hasDisk: "disk" in left,
      ports: new Set(offers.flatMap(({ ports }) => ports ?? [])),
    };
    const launches: Launch[] = [];
    for (const task of tasks) {
      const id = task.task_id.value;
      let launch = toLaunch(task, { ...fixed, resources: left }, caller.user);
      if (table.known.has(id)) launch = `The task id ${id} is in use`;
      if (table.known.size >= MAX_TASKS)
        launch = `A framework may have ${MAX_TASKS} tasks, ended ones included until they are acknowledged`;
      if (typeof launch === "string") {
        this.#refuse(task, "TASK_ERROR", "REASON_TASK_INVALID", launch);
        continue;
      }
      for (const { resources, ports = [] } of launch.slots) {
        left = excess(left, resources);
        for (const port of ports) fixed.ports.delete(port);
      }
      table.add(id, agentId, task.name, task.resources);
      launches.push(launch);
    }
    return { launches, left };
  }

  #refuse({ task_id, agent_id }: TaskInfo, state: string, reason: string, message: string): void {
    this.#framework.sendStatus(statusOf(task_id.value, agent_id.value, { state, reason, message }));
  }

  #filter({ nowMs }: Turn, offer: Offer, resources: Resources, filters: Filters | undefined): void {
    const asked = filters?.refuse_seconds ?? -1;
    const seconds = asked < 0 ? DEFAULT_REFUSAL_SECONDS : Math.min(asked, MAX_REFUSAL_SECONDS);
    this.#filters.set(keyOf(offer), {
      role: offer.demand,
      resources,
      untilMs: nowMs + 1000 * seconds,
    });
  }
}

function keyOf({ demand, agentId }: Offer): string {
  return `${demand} ${agentId}`;
}
