/** `why` and `plan`: asks the functions that a pass asks, with the holds of the last pass. */

import type { Demand, Offer } from "../protocol/demand.ts";
import { MAX_PAGE } from "../protocol/requests.ts";
import { add, dominantShare, isNone, times } from "../protocol/resources.ts";
import type { Explanation, Reason } from "../protocol/views.ts";
import { changesFor } from "./advice.ts";
import { describeOffer, widen } from "./choice.ts";
import { pauseLeftMs } from "./circles.ts";
import { entitledTasks, planWithinLimit, reclaimAtMs } from "./claims.ts";
import { findDemand, isWaiting, makeQueued } from "./demands.ts";
import { sitesFor } from "./fits.ts";
import { forecastStartMs } from "./forecast.ts";
import { lendPastHolds } from "./holds.ts";
import { tasksInTheWay } from "./in-the-way.ts";
import { describeLoans, jobsFrozenBy, planLoans, whyNoLoan } from "./loans/explain.ts";
import { mayWait, patienceEndsMs } from "./locality.ts";
import {
  behind,
  cannotPreempt,
  describePause,
  interactiveCap,
  MAX_AHEAD,
  obstacles,
} from "./obstacles.ts";
import { byPlace, isQueuedBefore } from "./order.ts";
import { earmark, type Pass, startPass } from "./pass.ts";
import { anywhere, findRoom, type Placement, tasksOf } from "./placement.ts";
import { awaitsPorts } from "./ports.ts";
import { describeImpossible, describeTakenPorts } from "./reasons.ts";
import { emptyShare, pastLimit, queuedIn, roleNamed, weightedShare } from "./roles.ts";
import {
  type Allocator,
  type Ground,
  type QueuedDemand,
  waitingTasks,
  wantedBy,
  widthOf,
} from "./state.ts";
import { planPreemption } from "./victims.ts";

/** Each demand takes its place before the next is looked at. Call it between passes. */
export function explain(
  state: Allocator,
  framework: string,
  demands: readonly Demand[],
  nowMs: number,
  advises = false,
): Explanation[] {
  const taken: Placement[] = [];
  let isAdvised = !advises;
  return demands.map((demand) => {
    const stated = findDemand(state, framework, demand.id);
    // Units that stand in for parts may for the moment be larger than any agent.
    const isTelling = stated && (stated.parts.length === 0 || sitesFor(state, stated) !== null);
    const queued = isTelling ? stated : imagine(state, framework, demand, nowMs);
    const explanation = explainDemand(passAheadOf(state, queued, taken, nowMs), queued, taken);
    // Only for the first that waits, as a search plans it dozens of times.
    if (isAdvised || explanation.placements.length > 0 || waitingTasks(queued) === 0)
      return explanation;
    isAdvised = true;
    const inTheWay = jobsInTheWay(passAheadOf(state, queued, taken, nowMs), queued, explanation);
    const current = { ...queued.demand, count: queued.count, ageMs: nowMs - queued.submittedMs };
    const changes = changesFor(current, (other) => waitInstead(state, queued, other, taken, nowMs));
    return { ...explanation, inTheWay, changes };
  });
}

/** How long `demand` would wait in place of `queued`, which would lose what is kept for it. */
function waitInstead(
  whole: Allocator,
  queued: QueuedDemand,
  demand: Demand,
  taken: readonly Placement[],
  nowMs: number,
): number {
  const holders = whole.holders.filter((holder) => holder !== queued);
  const earmarks = whole.earmarks.filter((mark) => mark.queued !== queued);
  const state = { ...whole, holders, earmarks };
  const other = imagine(state, queued.share.framework, demand, nowMs);
  const pass = passAheadOf(state, other, [...taken], nowMs);
  return explainDemand(pass, other, [...taken], true).expectedStartInMs ?? Infinity;
}

/** Those that run where it must, then those for which room is held, then those ahead of it. */
function jobsInTheWay(pass: Pass, queued: QueuedDemand, { reasons }: Explanation): string[] {
  const { state, nowMs } = pass;
  const has = (code: string): boolean => reasons.some((reason) => reason.code === code);
  const running = has("role-limit")
    ? [...queued.share.role.shares.values()].flatMap(({ grants }) => grants)
    : tasksInTheWay(state, queued, nowMs);
  const waiting = [
    ...(has("held") ? pass.holdings.map((holding) => holding.queued) : []),
    ...(has("behind") ? demandsAhead(state, queued) : []),
  ];
  const jobs = [
    ...running.map((grant) => grant?.slot?.job),
    ...waiting.map(({ demand }) => demand.job),
  ];
  return [...new Set(jobs)].flatMap((job) => job ?? []).slice(0, MAX_PAGE);
}

/** A demand that leaves no trace in the queues, nor a new role. */
function imagine(state: Allocator, framework: string, demand: Demand, nowMs: number): QueuedDemand {
  const role =
    state.roles.get(demand.role) ?? roleNamed({ ...state, roles: new Map() }, demand.role);
  const share = role.shares.get(framework) ?? emptyShare(role, framework);
  const { barrierMs } = share;
  const queued = makeQueued(state, share, demand, nowMs - (demand.ageMs ?? 0));
  share.barrierMs = barrierMs;
  return queued;
}

function isAhead(state: Allocator, other: QueuedDemand, queued: QueuedDemand): boolean {
  if (other.share === queued.share && other.demand.id === queued.demand.id) return false;
  if (other.demand.interactive || queued.demand.interactive) {
    return (
      !queued.demand.interactive ||
      (!!other.demand.interactive && other.submittedMs <= queued.submittedMs)
    );
  }
  const [a, b] = [other.share, queued.share];
  if (a === b) return isQueuedBefore(other, queued);
  if (a.role === b.role)
    return dominantShare(a.used, state.total) <= dominantShare(b.used, state.total);
  return weightedShare(state, a.role) <= weightedShare(state, b.role);
}

/** A pass that has got as far as the demand. */
function passAheadOf(
  state: Allocator,
  queued: QueuedDemand,
  taken: Placement[],
  nowMs: number,
): Pass {
  const pass = startPass(state, nowMs);
  const ownRank = state.holders.indexOf(queued);
  const isClaimant = groundOf(pass, queued) !== undefined;
  for (const mark of state.earmarks) {
    if (mark.queued === queued) break;
    if (!isClaimant || (mark.queued !== null && isAhead(state, mark.queued, queued)))
      earmark(pass, mark);
  }
  for (const [rank, holder] of state.holders.entries()) {
    // A demand that waits though there is room is kept out by some hold, whatever the shares say.
    const goesFirst =
      ownRank >= 0 ? rank < ownRank : isWaiting(state, queued) || isAhead(state, holder, queued);
    const sites = sitesFor(state, holder);
    if (!goesFirst || sites === null || (isClaimant && !holder.demand.interactive)) continue;
    pass.holdings.push({ queued: holder, sites, shadow: null, hasRefused: false });
  }
  for (const placement of taken) {
    lendPastHolds(pass, placement);
    earmark(pass, { queued: null, ...placement });
  }
  return pass;
}

function groundOf(pass: Pass, queued: QueuedDemand): Ground | undefined {
  const grounds: Ground[] = queued.demand.interactive ? ["interactive"] : ["guarantee"];
  if (pass.nowMs >= reclaimAtMs(queued.share.role)) grounds.push("fair-share");
  return grounds.find((ground) => entitledTasks(pass, queued, ground) > 0);
}

/** `isTerse` leaves out the reasons that take a look at every agent. */
function explainDemand(
  pass: Pass,
  queued: QueuedDemand,
  taken: Placement[],
  isTerse = false,
): Explanation {
  const { state, nowMs } = pass;
  const nothing = { impossible: false, placements: [], preempts: [], expectedStartInMs: null };
  const impossible = describeImpossible(state, queued);
  if (impossible !== undefined) return { ...nothing, impossible: true, reasons: [impossible] };
  const waiting = Math.min(waitingTasks(queued), queued.demand.gang ? Infinity : MAX_PAGE);
  if (waiting === 0) return { ...nothing, reasons: [], expectedStartInMs: 0 };
  const portless = [...queued.parts, queued].find((one) => awaitsPorts(state, one));
  if (portless !== undefined)
    return { ...nothing, reasons: [describeTakenPorts(portless, queued)] };

  const ahead = demandsAhead(state, queued);
  const allowed = allowedTasks(queued, waiting, taken);
  const reasons: Reason[] = [];
  let found = findRoom(pass, queued, allowed, anywhere(queued));
  if (tasksOf(found) < widthOf(queued)) found = [];
  const obstacle = found.length > 0 ? obstacleDespiteRoom(pass, queued, ahead) : undefined;
  if (obstacle !== undefined) {
    found = obstacle.found;
    reasons.push(obstacle.reason);
  }
  let placements = found.flatMap(({ node, tasks }) => Array<string>(tasks).fill(node.name));
  let preempts: string[] = [];
  let startMs = placements.length > 0 ? nowMs : (obstacle?.untilMs ?? null);

  const pauseMs = pauseLeftMs(state, queued, nowMs);
  const ownWork = queued.demand.interactive ? planWithinLimit(pass, queued) : undefined;
  const ground = ownWork ? "interactive" : groundOf(pass, queued);
  if (ground !== undefined && obstacle === undefined && (ownWork || placements.length < allowed)) {
    const plan =
      ownWork ?? planPreemption(pass, queued, ground, entitledTasks(pass, queued, ground));
    const names = [...plan.tasks].flatMap(([node, tasks]) => Array<string>(tasks).fill(node.name));
    if (names.length > placements.length && names.length >= widthOf(queued)) {
      const leaving = [...plan.tasks.keys()].flatMap(({ grants }) =>
        grants.filter(({ slot }) => slot?.leaving),
      );
      const victims = [...plan.victims.keys(), ...leaving].flatMap(({ slot }) => slot ?? []);
      const slow = [...plan.victims].flatMap(([grant, way]) => (way === "suspend" ? [] : grant));
      const graceMs = Math.max(0, ...[...slow, ...leaving].map(({ slot }) => slot?.graceMs ?? 0));
      preempts = [...new Set(victims.flatMap(({ job }) => job ?? []))];
      placements = names;
      startMs ??= nowMs + graceMs;
      const whom = preempts.length > 0 ? `job ${preempts.join(", ")}` : "other tasks";
      if (graceMs > 0)
        reasons.push({ code: "preempting", message: `waits for ${whom} to make way` });
    } else if (ground === "interactive" && pauseMs === 0) {
      reasons.push(cannotPreempt(state));
    }
  }
  if (pauseMs > 0 && placements.length === 0) reasons.push(describePause(pauseMs));
  taken.push(...found);
  preempts = [...new Set([...preempts, ...jobsFrozenBy(pass, found)])];
  const loans = obstacle ? [] : planLoans(pass, queued, allowed - placements.length, found);
  if (loans.length > 0) {
    placements = [...placements, ...loans.map(({ name }) => name)];
    reasons.push(describeLoans(loans.length));
    startMs = nowMs;
  }
  if (placements.length < waiting && obstacle === undefined) {
    if (!isTerse)
      reasons.push(
        ...obstacles(pass, queued, ahead, allowed - placements.length, placements.length),
      );
    if (reasons.some(({ code }) => code === "held")) reasons.push(...whyNoLoan(pass, queued));
    if (ahead.length < MAX_AHEAD && allowed > 0)
      startMs ??= forecastStartMs(state, queued, ahead, nowMs);
  }
  return {
    reasons,
    impossible: false,
    placements: placements.slice(0, MAX_PAGE),
    preempts,
    ...(queued.demand.choice && { choices: choicesFor(pass, queued, found) }),
    expectedStartInMs: startMs === null ? null : startMs - nowMs,
  };
}

function choicesFor(pass: Pass, queued: QueuedDemand, found: readonly Placement[]): Offer[] {
  return (found.length === 0 ? [] : widen(pass, queued, found)).map(({ node, resources }) => ({
    id: node.id,
    ...describeOffer(pass.state, queued, node, resources),
  }));
}

/** Of `tasks`, those that the role's limit leaves room for. */
function allowedTasks(queued: QueuedDemand, tasks: number, taken: readonly Placement[]): number {
  const { role } = queued.share;
  const used = taken.reduce((sum, { resources }) => add(sum, resources), role.used);
  if (queued.demand.gang) return isNone(pastLimit(role, wantedBy(queued), used)) ? tasks : 0;
  let allowed = role.settings.limit ? 0 : tasks;
  while (
    allowed < tasks &&
    isNone(pastLimit(role, times(queued.demand.resources, allowed + 1), used))
  ) {
    allowed += 1;
  }
  return allowed;
}

/** Those of its own role that could run one day and come first, in order. */
function demandsAhead(state: Allocator, queued: QueuedDemand): QueuedDemand[] {
  const ahead: QueuedDemand[] = [];
  for (const other of queuedIn(queued.share.role, MAX_AHEAD)) {
    if (ahead.length === MAX_AHEAD) break;
    if (other.share !== queued.share || !isAhead(state, other, queued)) continue;
    const isPassed =
      (other.parts.length > 0 || state.settings.policy !== "fcfs") && awaitsPorts(state, other);
    if (!isPassed && describeImpossible(state, other, false) === undefined) ahead.push(other);
  }
  const holders = state.holders.filter(
    (holder) =>
      holder.share !== queued.share && isWaiting(state, holder) && isAhead(state, holder, queued),
  );
  // Another role gets one turn, not its whole array.
  return [
    ...holders.map((holder) => ({ ...holder, count: widthOf(holder), offered: 0 })),
    ...ahead.sort(byPlace),
  ];
}

function obstacleDespiteRoom(
  pass: Pass,
  queued: QueuedDemand,
  ahead: readonly QueuedDemand[],
): { reason: Reason; found: Placement[]; untilMs?: number } | undefined {
  const { state, nowMs } = pass;
  const { role } = queued.share;
  if (role.settings.limit && !state.isRecovered) {
    const message = "a new leader is still hearing from the agents, and its role has a limit";
    return { reason: { code: "recovering", message }, found: [] };
  }
  if (queued.demand.interactive) {
    if (entitledTasks(pass, queued, "interactive") > 0) return undefined;
    return { reason: interactiveCap(state), found: [] };
  }
  const blocker = ahead.find(
    (other) =>
      other.share === queued.share &&
      (state.settings.policy === "fcfs" || !isNone(pastLimit(role, wantedBy(other)))),
  );
  if (blocker !== undefined) return { reason: behind([blocker]), found: [] };
  const { preferred } = queued;
  if (preferred === null || !mayWait(pass, queued)) return undefined;
  const untilMs = patienceEndsMs(pass, queued);
  const near = findRoom(pass, queued, widthOf(queued), [preferred]);
  if (untilMs <= nowMs || tasksOf(near) === widthOf(queued)) return undefined;
  const message = `waits up to ${Math.ceil((untilMs - nowMs) / 1000)} s more for an agent that it prefers`;
  return { reason: { code: "locality", message }, found: [], untilMs };
}
