import { add, describe, dominantShare, NONE } from "../protocol/resources.ts";
import { formatDuration } from "../protocol/time.ts";
import type { Reason } from "../protocol/views.ts";
import { entitledTasks } from "./claims.ts";
import { recentUsage } from "./history.ts";
import { fairShareOf, type Pass } from "./pass.ts";
import { priorityTerms, standingOf, TERM_NAMES } from "./priority.ts";
import { countAgents, jobName } from "./reasons.ts";
import { weightedShare } from "./roles.ts";
import { type Allocator, type QueuedDemand, type Role, wantedBy } from "./state.ts";

/** Demands ahead that are counted, and simulated for the expected start. */
export const MAX_AHEAD = 200;

export function obstacles(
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

export function behind(ahead: readonly QueuedDemand[]): Reason {
  const others = ahead.length - 1;
  const more =
    others === 0 ? "" : ` and ${ahead.length >= MAX_AHEAD ? "at least " : ""}${others} more`;
  return { code: "behind", message: `queued behind ${jobName(ahead[0] as QueuedDemand)}${more}` };
}

export function interactiveCap({ settings }: Allocator): Reason {
  const percent = Math.round(100 * settings.interactiveShare);
  return {
    code: "interactive-limit",
    message: `interactive jobs may have only ${percent}% of the cluster`,
  };
}

export function cannotPreempt({ settings }: Allocator): Reason {
  const minutes = Number((settings.maxLostWorkMs / 60_000).toFixed(2));
  const message =
    "no task can make way: those in the way are services, interactive, within their role's guarantee, " +
    `or would lose more than ${minutes} minutes of work`;
  return { code: "cannot-preempt", message };
}

export function describePause(leftMs: number): Reason {
  const left = formatDuration(Math.ceil(leftMs / 1000) * 1000);
  const message = `other claims keep taking the room that it makes, so it preempts no more for ${left}`;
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
