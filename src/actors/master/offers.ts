/** The offer cycle: the allocator's decisions go out, and accepts come back as slots. */

import { allocate, isDue } from "../../allocator/allocate.ts";
import { describeOffer } from "../../allocator/choice.ts";
import { findDemand, refuse } from "../../allocator/demands.ts";
import { bookedBy, withoutDevices } from "../../allocator/gpus/devices.ts";
import { release } from "../../allocator/grants.ts";
import { assignPorts, isPortTaken } from "../../allocator/ports.ts";
import { isWantedElsewhere } from "../../allocator/recall.ts";
import { pastLimit } from "../../allocator/roles.ts";
import type { Grant, QueuedDemand } from "../../allocator/state.ts";
import { append } from "../../protocol/collections.ts";
import type { Offer as OfferMessage } from "../../protocol/demand.ts";
import type { FrameworkMessage, Launch, Of, ToAgent } from "../../protocol/messages.ts";
import {
  add,
  describe,
  excess,
  fits,
  isNone,
  NONE,
  type Resources,
} from "../../protocol/resources.ts";
import { keyOf, type Slot, type Update } from "../../protocol/slot.ts";
import { advance } from "../../statecharts/chart.ts";
import { type OfferEvent, offerChart } from "../../statecharts/offer.ts";
import { setTimer } from "../timers.ts";
import type { Turn } from "../turn.ts";
import { chooseGpus } from "./gpus.ts";
import {
  type Agent,
  type Framework,
  type Lead,
  type Offer,
  tellAgent,
  tellFramework,
} from "./lead.ts";
import { keepPlace, loansOn } from "./loans.ts";
import { matchProposal, missProposal } from "./proposals.ts";
import { expectAnswer } from "./silence.ts";
import { announcePreemption, laneLimitMs, openSlot, recallQueues, refuseTasks } from "./slots.ts";

/** Offers in one message, a gang's aside. */
const OFFERS_PER_MESSAGE = 1000;
/** A pass that preempts calls for another. The next step goes on where these leave off. */
const MAX_PASSES = 8;
const ENDINGS = {
  accept: "accepted",
  decline: "declined",
  rescind: "rescinded",
  tick: "expired",
} as const;

/** Once a step, after all its inputs: so a burst of changes costs one pass. */
export function schedule(turn: Turn, lead: Lead): void {
  for (let passes = 0; passes < MAX_PASSES && isDue(lead.allocator, turn.nowMs); passes += 1) {
    passOnce(turn, lead);
  }
  for (const framework of lead.proposals.keys()) missProposal(lead, framework);
  recallQueues(turn, lead);
}

function passOnce(turn: Turn, lead: Lead): void {
  const offers = new Map<Framework, OfferMessage[][]>();
  for (const decision of allocate(lead.allocator, turn.nowMs)) {
    if (decision.type === "offer") {
      const framework = lead.frameworks.get(decision.queued.share.framework) as Framework;
      append(
        offers,
        framework,
        makeOffers(turn, lead, framework, decision.queued, decision.grants),
      );
    } else if (decision.type === "rescind") {
      moveOffer(turn, lead, lead.offers.get(idOf(lead, decision.grant)), "rescind");
    } else if (decision.type === "preempt") {
      announcePreemption(lead, decision.grant, decision.way);
    } else if (decision.grant.slot !== null) {
      const { node, slot } = decision.grant;
      tellAgent(lead, lead.agents.get(node.id), {
        type: "resume",
        slot: slot.key,
        loan: slot.loan,
      });
    }
  }
  for (const [framework, groups] of offers) {
    const foreseen = matchProposal(lead, framework, groups);
    if (foreseen !== undefined) accept(turn, lead, framework, foreseen);
    // Before the offers, so that the task is free to take one.
    missProposal(lead, framework);
    let batch: OfferMessage[] = [];
    for (const group of groups) {
      for (const offer of group) batch.push(offer);
      if (batch.length < OFFERS_PER_MESSAGE && group !== groups.at(-1)) continue;
      tellFramework(lead, framework, { type: "offers", offers: batch });
      batch = [];
    }
  }
}

function idOf(lead: Lead, grant: Grant): string {
  return `${lead.epoch}.${grant.serial}`;
}

function makeOffers(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  queued: QueuedDemand,
  grants: readonly Grant[],
): OfferMessage[] {
  const { allocator } = lead;
  const { demand } = queued;
  const gang = demand.gang ? { id: idOf(lead, grants[0] as Grant), offers: [] as Offer[] } : null;
  const expiresAtMs = turn.nowMs + lead.config.offerTimeoutMs;
  lead.counters.offersMade += grants.length;
  return grants.map((grant) => {
    const id = idOf(lead, grant);
    const agent = lead.agents.get(grant.node.id) as Agent;
    const offer: Offer = {
      state: offerChart.initial,
      id,
      expiresAtMs,
      grant,
      agent,
      framework,
      gang,
    };
    gang?.offers.push(offer);
    lead.offers.set(id, offer);
    framework.offers.add(offer);
    setTimer(lead.offerTimers, offer, expiresAtMs);
    const takers = demand.openEnded || demand.choice ? 1 : grant.tasks;
    const ports = takers * (demand.ports ?? 0) + (gang?.id === id ? 1 : 0);
    return Object.assign(describeOffer(allocator, queued, grant.node, offeredIn(grant)), {
      id,
      maxDurationMs: laneLimitMs(grant) ?? finite(grant.durationMs),
      ports: ports > 0 ? assignPorts(allocator, grant, ports) : undefined,
      mayQueue: demand.queues && !isWantedElsewhere(allocator, grant, turn.nowMs),
    });
  });
}

/** A loan's CPUs are offered though they are not booked, and its allowance is booked though not offered. */
function offeredIn(grant: Grant): Resources {
  return grant.borrowing ? (grant.queued as QueuedDemand).demand.resources : bookedBy(grant);
}

function finite(ms: number): number | undefined {
  return ms === Infinity ? undefined : ms;
}

export function moveOffer(
  turn: Turn,
  lead: Lead,
  offer: Offer | undefined,
  type: OfferEvent["type"],
): void {
  if (offer === undefined) return;
  const actions = advance(offerChart, offer, { type, nowMs: turn.nowMs });
  for (const action of actions) {
    if (action === "release") {
      lead.counters.offersEnded[ENDINGS[type]] += 1;
      lead.offers.delete(offer.id);
      offer.framework.offers.delete(offer);
      setTimer(lead.offerTimers, offer, Infinity);
      release(lead.allocator, offer.grant, turn.nowMs);
    } else if (action === "passOver") {
      passOver(lead, offer, turn.nowMs + lead.config.offerTimeoutMs);
    } else {
      tellFramework(lead, offer.framework, { type: "rescind", offer: offer.id });
    }
  }
  // The rest of a gang's offers are no use alone. Taken from the list, so that this is no recursion.
  if (actions.length === 0 || offer.state === "accepted" || offer.grant.tasks === 0) return;
  for (const other of offer.gang?.offers.splice(0) ?? []) moveOffer(turn, lead, other, "rescind");
}

export function decline(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  id: string,
  refuseMs: number,
): void {
  const offer = lead.offers.get(id);
  if (offer?.framework !== framework) return;
  moveOffer(turn, lead, offer, "decline");
  if (refuseMs > 0) passOver(lead, offer, turn.nowMs + refuseMs);
}

function passOver(lead: Lead, { framework, grant }: Offer, untilMs: number): void {
  const queued = findDemand(lead.allocator, framework.id, grant.demand);
  if (queued !== undefined) refuse(lead.allocator, queued, grant.node, untilMs);
}

export function rescindOn(turn: Turn, lead: Lead, agent: Agent): void {
  for (const grant of agent.node?.grants.filter(({ slot }) => slot === null) ?? []) {
    moveOffer(turn, lead, lead.offers.get(idOf(lead, grant)), "rescind");
  }
}

/** All or nothing. Either way the offers are spent. */
export function accept(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  { launches, pooled = [] }: Of<FrameworkMessage, "accept">,
): void {
  const offers = new Map<string, Offer>();
  const slots = slotsOf(launches);
  for (const id of [...slots.map(({ offer }) => offer), ...pooled]) {
    const offer = lead.offers.get(id);
    if (offer?.framework === framework) offers.set(id, offer);
  }
  const gpus = new Map<string, number[]>();
  const offered = (offer: Offer): Resources => offeredWith(offer, offers, pooled, slots);
  const problem =
    findProblem(framework, slots, offers, pooled) ??
    findTakenPort(lead, slots, offers) ??
    findPassedLimit(slots, offers) ??
    chooseGpus(slots, offers, offered, gpus);
  if (problem !== undefined) {
    for (const offer of offers.values()) moveOffer(turn, lead, offer, "decline");
    refuseTasks(
      lead,
      framework,
      slots.flatMap(({ task }) => task ?? []),
      problem,
    );
    return;
  }
  const loans = lead.allocator.borrowers.size === 0 ? undefined : loansOn(turn, offers.values());
  for (const offer of offers.values()) moveOffer(turn, lead, offer, "accept");
  for (const { program, slots } of launches) {
    const byAgent = new Map<Agent, Of<ToAgent, "launch">["slots"]>();
    for (const { id, offer: offerId, resources, ports, task } of slots) {
      const offer = offers.get(offerId) as Offer;
      // A spread with further fields would give each slot a hidden class of its own.
      const slot = Object.assign(slotOn(turn, offer, program), {
        key: keyOf(framework.id, id),
        resources,
        ports,
        gpus: gpus.get(id),
        loan: loans?.get(offer),
      });
      openSlot(turn, lead, offer.agent, slot);
      if (slot.loan) keepPlace(lead, offer, slot.key);
      append(byAgent, offer.agent, { slot, task });
    }
    const unusedMs = Math.min(lead.config.unusedSlotMs, Number.MAX_SAFE_INTEGER);
    for (const [agent, slots] of byAgent) {
      tellAgent(lead, agent, { type: "launch", program, slots, unusedMs });
      expectAnswer(turn, lead, agent);
    }
  }
}

function slotsOf(launches: readonly Launch[]): Launch["slots"] {
  return launches.length === 1
    ? (launches[0] as Launch).slots
    : launches.flatMap(({ slots }) => slots);
}

function findProblem(
  framework: Framework,
  slots: Launch["slots"],
  offers: ReadonlyMap<string, Offer>,
  pooled: readonly string[],
): Omit<Update, "task"> | undefined {
  if (!pooled.every((id) => offers.has(id))) return { state: "dropped", reason: "offer-rescinded" };
  const wanted = new Map<Offer, Resources>();
  const ids = new Set<string>();
  const invalid = (reason: string, message: string) =>
    ({ state: "failed", reason, message }) as const;
  for (const { id, offer: offerId, resources } of slots) {
    const offer = offers.get(offerId);
    if (offer === undefined) return { state: "dropped", reason: "offer-rescinded" };
    if (isNone(resources)) return invalid("invalid", `task ${id} asks for no resources`);
    if (ids.has(id) || offer.agent.slots.has(keyOf(framework.id, id))) {
      return invalid("invalid", `the id ${id} is in use`);
    }
    ids.add(id);
    const sum = add(wanted.get(offer) ?? NONE, resources);
    wanted.set(offer, sum);
    const offered = offeredWith(offer, offers, pooled, slots);
    if (!fits(sum, offered)) {
      const message = `the tasks ask for ${describe(sum)}, but the offer was ${describe(withoutDevices(offer.grant.node, offered))}`;
      return invalid("exceeds-offer", message);
    }
  }
  return undefined;
}

/** The offer's booking, with those of its pool if all the slots are on this one. */
function offeredWith(
  offer: Offer,
  offers: ReadonlyMap<string, Offer>,
  pooled: readonly string[],
  slots: Launch["slots"],
): Resources {
  const { node, share, durationMs } = offer.grant;
  if (pooled.length === 0 || slots.some((slot) => slot.offer !== offer.id))
    return offeredIn(offer.grant);
  const isAlike = (other: Grant): boolean =>
    other.node === node && other.share === share && other.durationMs >= durationMs;
  return [...offers.values()].reduce(
    (sum, { grant }) => (isAlike(grant) ? add(sum, bookedBy(grant)) : sum),
    NONE,
  );
}

/** What the offers did not vouch for: ports of the framework's own choice. */
function findTakenPort(
  { allocator }: Lead,
  slots: Launch["slots"],
  offers: ReadonlyMap<string, Offer>,
): Omit<Update, "task"> | undefined {
  if (slots.every(({ ports }) => ports === undefined)) return undefined;
  const seen = new Set<string>();
  const offered = new Set(
    [...offers.values()].flatMap(({ grant }) =>
      grant.ports.map((port) => `${grant.node.host} ${port}`),
    ),
  );
  for (const { offer, ports = [] } of slots) {
    const { node } = (offers.get(offer) as Offer).grant;
    for (const port of ports) {
      const isTaken = !offered.has(`${node.host} ${port}`) && isPortTaken(allocator, node, port);
      if (isTaken || seen.has(`${node.host} ${port}`))
        return { state: "dropped", reason: "port-taken" };
      seen.add(`${node.host} ${port}`);
    }
  }
  return undefined;
}

/** Nor do offers with a choice vouch for the role's limit. */
function findPassedLimit(
  slots: Launch["slots"],
  offers: ReadonlyMap<string, Offer>,
): Omit<Update, "task"> | undefined {
  const [first] = offers.values();
  if (!first?.grant.queued?.demand.choice) return undefined;
  const { role } = first.grant.share;
  const inUse = (first.gang?.offers ?? []).reduce(
    (used, { state, grant }) => (state === "outstanding" ? excess(used, grant.held) : used),
    role.used,
  );
  const wanted = slots.reduce((sum, { resources }) => add(sum, resources), NONE);
  return isNone(pastLimit(role, wanted, inUse))
    ? undefined
    : { state: "dropped", reason: "role-limit" };
}

function slotOn(
  turn: Turn,
  { grant, agent, framework, gang }: Offer,
  program: Launch["program"],
): Omit<Slot, "key" | "resources"> {
  const { demand, submittedMs } = grant.queued as QueuedDemand;
  // Neither a device nor a client at the other end can be carried to another agent.
  const isSelfContained =
    !demand.resources.gpus && !program.stdin && !program.attach && !program.keepMs;
  const isDumpable = program.image !== undefined && program.onPreempt === "auto" && isSelfContained;
  return {
    framework: framework.id,
    role: demand.role,
    demand: demand.id,
    job: demand.job,
    gang: demand.choice ? undefined : gang?.id,
    image: program.image,
    service: program.service,
    isKept: program.keepMs !== undefined || undefined,
    canDump: (isDumpable && agent.stored.info.features?.includes("dumps")) || undefined,
    interactive: demand.interactive,
    onPreempt: program.onPreempt,
    graceMs: program.graceMs,
    timeLimitMs: finite(Math.min(program.timeLimitMs ?? Infinity, grant.durationMs)),
    ranMs: 0,
    queuedMs: Math.max(0, Math.round(turn.nowMs - submittedMs)),
    preemptions: demand.preemptions,
    preemptedMs: demand.preemptedMs,
  };
}
