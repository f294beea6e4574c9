/** `why` and `plan`: asks the functions that a pass asks, with the holds of the last pass. */

import type { Demand, Offer } from "../protocol/demand.ts";
import { MAX_PAGE } from "../protocol/requests.ts";
import { add, describe, dominantShare, isNone, NONE, times } from "../protocol/resources.ts";
import type { Explanation, Reason } from "../protocol/views.ts";
import { describeOffer, widen } from "./choice.ts";
import { entitledTasks, planWithinLimit, reclaimAtMs } from "./claims.ts";
import { findDemand, isWaiting, makeQueued } from "./demands.ts";
import { sitesFor } from "./fits.ts";
import { forecastStartMs } from "./forecast.ts";
import { recentUsage } from "./history.ts";
import { lendPastHolds } from "./holds.ts";
import { describeLoans, jobsFrozenBy, planLoans, whyNoLoan } from "./loans/explain.ts";
import { mayWait, patienceEndsMs } from "./locality.ts";
import { byPlace, isQueuedBefore } from "./order.ts";
import { earmark, fairShareOf, type Pass, startPass } from "./pass.ts";
import { anywhere, findRoom, type Placement, tasksOf } from "./placement.ts";
import { awaitsPorts } from "./ports.ts";
import { priorityTerms, standingOf, TERM_NAMES } from "./priority.ts";
import { countAgents, describeImpossible, describeTakenPorts, jobName } from "./reasons.ts";
import { emptyShare, pastLimit, queuedIn, roleNamed, weightedShare } from "./roles.ts";
import {
  type Allocator,
  type QueuedDemand,
  type Role,
  waitingTasks,
  wantedBy,
  widthOf,
} from "./state.ts";
import { type Ground, planPreemption } from "./victims.ts";

/** Demands ahead that are counted, and simulated for the expected start. */
const MAX_AHEAD = 200;

/** Each demand takes its place before the next is looked at. Call it between passes. */
export function explain(
  state: Allocator,
  framework: string,
  demands: readonly Demand[],
  nowMs: number,
): Explanation[] {
  const taken: Placement[] = [];
  return demands.map((demand) => {
    const stated = findDemand(state, framework, demand.id);
    // Units that stand in for parts may for the moment be larger than any agent.
    const isTelling = stated && (stated.parts.length === 0 || sitesFor(state, stated) !== null);
    const queued = isTelling ? stated : imagine(state, framework, demand, nowMs);
    return explainDemand(passAheadOf(state, queued, taken, nowMs), queued, taken);
  });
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
  if (other === queued) return false;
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

function explainDemand(pass: Pass, queued: QueuedDemand, taken: Placement[]): Explanation {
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
    } else if (ground === "interactive") {
      reasons.push(cannotPreempt(state));
    }
  }
  taken.push(...found);
  preempts = [...new Set([...preempts, ...jobsFrozenBy(pass, found)])];
  const loans = obstacle ? [] : planLoans(pass, queued, allowed - placements.length, found);
  if (loans.length > 0) {
    placements = [...placements, ...loans.map(({ name }) => name)];
    reasons.push(describeLoans(loans.length));
    startMs = nowMs;
  }
  if (placements.length < waiting && obstacle === undefined) {
    reasons.push(...obstacles(pass, queued, ahead, allowed - placements.length, placements.length));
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

function obstacles(
  pass: Pass,
  queued: QueuedDemand,
  ahead: readonly QueuedDemand[],
  allowed: number,
  placed: number,
): Reason[] {
  const { state, nowMs } = pass;
  const { role } = queued.share;
  if (allowed <= 0) {
    const limit = describe(role.settings.limit ?? NONE);
    const isAtIt = Object.keys(wantedBy(queued)).some(
      (name) => (role.used[name] ?? 0) >= (role.settings.limit?.[name] ?? Infinity),
    );
    const message = isAtIt
      ? `role ${role.name} is at its limit of ${limit}, using ${describe(role.used)}`
      : `role ${role.name} would pass its limit of ${limit}: it uses ${describe(role.used)}, and more is to start`;
    return [{ code: "role-limit", message }];
  }
  const reasons =
    placed > 0
      ? [{ code: "resources", message: `only ${placed} of its tasks fit now` }]
      : countAgents(pass, queued);
  const own = ahead.filter((other) => other.share === queued.share);
  if (own.length > 0) reasons.push(behind(own));
  const rival = [...state.waiting].find(
    (other) => weightedShare(state, other) < weightedShare(state, role),
  );
  if (rival !== undefined && !queued.demand.interactive) {
    reasons.push({ code: "fair-share", message: describeLead(state, rival, role) });
  }
  if (queued.demand.interactive && entitledTasks(pass, queued, "interactive") === 0) {
    reasons.unshift(interactiveCap(state));
  }
  if (queued.demand.interactive || state.settings.policy === "ubis") {
    const used = [...state.roles.values()].reduce((sum, other) => add(sum, other.used), NONE);
    const standing = {
      ...standingOf(state, queued.demand, nowMs - queued.submittedMs),
      targetUsage: fairShareOf(pass, role),
      actualUsage: recentUsage(state, role, nowMs),
      freePart: 1 - Math.min(1, dominantShare(used, state.total)),
    };
    const terms = priorityTerms(standing, state.settings.priorityWeights);
    const parts = terms.map((term, i) => `${TERM_NAMES[i]} ${term.toFixed(3)}`).join(", ");
    const sum = terms.reduce((a, b) => a + b).toFixed(3);
    reasons.push({ code: "priority", message: `its priority is ${sum}: ${parts}` });
  }
  return reasons;
}

function behind(ahead: readonly QueuedDemand[]): Reason {
  const others = ahead.length - 1;
  const more =
    others === 0 ? "" : ` and ${ahead.length >= MAX_AHEAD ? "at least " : ""}${others} more`;
  return { code: "behind", message: `queued behind ${jobName(ahead[0] as QueuedDemand)}${more}` };
}

function interactiveCap({ settings }: Allocator): Reason {
  const percent = Math.round(100 * settings.interactiveShare);
  return {
    code: "interactive-limit",
    message: `interactive jobs may have only ${percent}% of the cluster`,
  };
}

function cannotPreempt({ settings }: Allocator): Reason {
  const minutes = Number((settings.maxLostWorkMs / 60_000).toFixed(2));
  const message =
    "no task can make way: those in the way are services, interactive, within their role's guarantee, " +
    `or would lose more than ${minutes} minutes of work`;
  return { code: "cannot-preempt", message };
}

function describeLead(state: Allocator, ahead: Role, role: Role): string {
  const percent = (part: number): string => `${Math.round(100 * part)}%`;
  const shareOf = (one: Role): number => dominantShare(one.used, state.total);
  if (shareOf(ahead) / ahead.settings.weight < shareOf(role) / role.settings.weight) {
    return `role ${ahead.name} has less of its share than role ${role.name}, which uses ${percent(shareOf(role))} of the cluster`;
  }
  return `roles ${ahead.name} and ${role.name} are about level, and ${ahead.name} goes first for its recent use: it has had ${percent(ahead.recentShare)} of the cluster, against ${percent(role.recentShare)}`;
}
