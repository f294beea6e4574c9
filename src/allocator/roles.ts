/** Roles, and how much each is entitled to. */
import { ensure } from "../protocol/collections.ts";
import type { RoleSettings } from "../protocol/requests.ts";
import {
  add,
  beyond,
  dominantShare,
  isNone,
  NONE,
  overlaps,
  type Resources,
} from "../protocol/resources.ts";
import { sitesFor } from "./fits.ts";
import type { Allocator, QueuedDemand, Role, Shape, Share } from "./state.ts";

/** Shares within this part of each other are about level, and recent use decides between them. */
const LEVEL = 0.05;
/** So little that it only parts roles that are exactly level, as two with nothing are. */
const TIE_BREAK = 1e-6;

export function roleNamed(state: Allocator, name: string): Role {
  return ensure(state.roles, name, () => ({
    name,
    settings: state.roleDefaults,
    shares: new Map(),
    used: NONE,
    leaving: NONE,
    permanent: NONE,
    suspended: new Set(),
    servedAt: 0,
    blocked: null,
    starvedSinceMs: Infinity,
    usage: 0,
    usageAtMs: -Infinity,
    recentShare: 0,
    busyMs: 0,
    wished: NONE,
    wishedVersion: -1,
  }));
}

export function configureRole(state: Allocator, name: string, settings: RoleSettings): void {
  roleNamed(state, name).settings = settings;
  state.isDirty = true;
}

export function shareOf(state: Allocator, roleName: string, framework: string): Share {
  const known = state.roles.get(roleName)?.shares.get(framework);
  if (known !== undefined) return known;
  const role = roleNamed(state, roleName);
  return ensure(role.shares, framework, () => emptyShare(role, framework));
}

export function emptyShare(role: Role, framework: string): Share {
  return {
    role,
    framework,
    queues: new Map(),
    grants: [],
    gaps: 0,
    used: NONE,
    servedAt: 0,
    barrierMs: -Infinity,
  };
}

/** Call it when a role may have started or stopped waiting. */
export function refreshWaiting(state: Allocator, role: Role): void {
  let isWaiting = role.suspended.size > 0;
  for (const share of role.shares.values()) isWaiting ||= share.queues.size > 0;
  if (isWaiting) {
    state.waiting.add(role);
  } else {
    state.waiting.delete(role);
    role.blocked = null;
    role.starvedSinceMs = Infinity;
  }
}

/**
 * What DRF levels between roles. One that has lately had as much as it has now counts as having
 * `LEVEL` more. That is so of all roles that are always busy, which therefore keep to their weights.
 */
export function weightedShare(state: Allocator, role: Role, used = role.used): number {
  const share = dominantShare(used, state.total);
  const { recentShare, settings } = role;
  return (share + LEVEL * Math.min(share, recentShare) + TIE_BREAK * recentShare) / settings.weight;
}

/** By how much `more` would take the role past its limit. */
export function pastLimit(role: Role, more: Resources, used = role.used): Resources {
  const { limit } = role.settings;
  if (limit === undefined) return NONE;
  const over = beyond(add(used, more), limit);
  return overlaps(over, more) ? over : NONE;
}

/** Whether the role's guarantee covers `part`, while it uses `used` with that included. */
export function isGuaranteed(role: Role, part: Resources, used: Resources): boolean {
  const { guarantee } = role.settings;
  return guarantee !== undefined && overlaps(part, guarantee) && isNone(beyond(used, guarantee));
}

/** Each waiting shape's first demands, in no order. */
export function* queuedIn(role: Role, perShape: number): Generator<QueuedDemand> {
  for (const share of role.shares.values()) {
    for (const queue of share.queues.values()) {
      for (const shape of queue.shapes) yield* shape.demands.slice(0, perShape);
    }
  }
}

/**
 * The dominant share that each role would have if tasks were tiny: the cluster split by weight,
 * with what a role cannot use passed on to the others.
 */
export function fairShares(state: Allocator): Map<Role, number> {
  const wishes = [...state.roles.values()]
    .map((role) => ({ role, wish: wishOf(state, role) }))
    .filter(({ wish }) => wish > 0)
    .sort((a, b) => a.wish / a.role.settings.weight - b.wish / b.role.settings.weight);
  let weights = wishes.reduce((sum, { role }) => sum + role.settings.weight, 0);
  let left = 1;
  const shares = new Map<Role, number>();
  for (const { role, wish } of wishes) {
    const share = Math.min(wish, (left * role.settings.weight) / weights);
    shares.set(role, share);
    left -= share;
    weights -= role.settings.weight;
  }
  return shares;
}

function wishOf(state: Allocator, role: Role): number {
  let wanted = role.used;
  for (const grant of role.suspended)
    wanted = add(wanted, { cpus: grant.slot?.resources.cpus ?? 0 });
  wanted = add(wanted, wishedBy(state, role));
  let allowed = 1;
  const { limit } = role.settings;
  for (const name in limit) {
    if (wanted[name]) allowed = Math.min(allowed, (limit[name] ?? 0) / (wanted[name] ?? 1));
  }
  return Math.min(1, allowed * dominantShare(wanted, state.total));
}

/** Call it whenever a demand's waiting tasks change, and with none as it leaves its shape. */
export function countWaiting(state: Allocator, queued: QueuedDemand, tasks: number): void {
  const { shape, counted } = queued;
  if (shape === null || tasks === counted) return;
  shape.tasks += tasks - counted;
  queued.counted = tasks;
  if (queued.share.role.wishedVersion === state.nodesVersion) addWish(state, shape, queued);
}

/** Tasks that no node could ever take are not counted, so the sum is made anew when nodes change. */
function wishedBy(state: Allocator, role: Role): Resources {
  if (role.wishedVersion === state.nodesVersion) return role.wished;
  role.wishedVersion = state.nodesVersion;
  role.wished = NONE;
  for (const first of queuedIn(role, 1)) {
    const shape = first.shape as Shape;
    shape.wished = 0;
    addWish(state, shape, first);
  }
  return role.wished;
}

function addWish(state: Allocator, shape: Shape, member: QueuedDemand): void {
  const { role } = member.share;
  const isPossible = shape.tasks > 0 && (shape.wished > 0 || sitesFor(state, member) !== null);
  const tasks = isPossible ? shape.tasks : 0;
  role.wished = add(role.wished, member.demand.resources, tasks - shape.wished);
  shape.wished = tasks;
}
