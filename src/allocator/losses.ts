/** What a role may lose to a claim, so that no two claims take turns undoing each other. */

import {
  add,
  dominantShare,
  excess,
  fits,
  isNone,
  NONE,
  type Resources,
} from "../protocol/resources.ts";
import type { Way } from "../protocol/slot.ts";
import { sitesFor } from "./fits.ts";
import type { Plan } from "./openings.ts";
import { fairShareOf } from "./pass.ts";
import { isGuaranteed, queuedIn } from "./roles.ts";
import { type Grant, type Ground, type Node, type Role, wantedBy } from "./state.ts";

export interface Search extends Plan {
  readonly ground: Ground;
  /** What each role loses to the victims chosen so far. */
  readonly losses: Map<Role, Resources>;
  /** The smallest task among them, for each role with a guarantee. */
  readonly smallest: Map<Role, Victim>;
  readonly spared: Set<Grant>;
  /** The claimant's role must get under its limit, which its guarantee is no shield against. */
  readonly isAtLimit: boolean;
  /** Nodes still worth a look, and those not yet looked at. */
  readonly nodes: Node[];
  unseen: Iterator<Node, void> | null;
}

/** A task, or a whole gang, that could make way on one node. */
export interface Victim {
  readonly grants: Grant[];
  readonly role: Role;
  readonly way: Way;
  /** On this node, with its devices; and in all. */
  readonly frees: Resources;
  readonly loses: Resources;
  /** Lower goes first. */
  readonly rank: readonly number[];
}

export function condemn(search: Search, victims: readonly Victim[]): void {
  const sizeOf = ({ loses }: Victim): number => dominantShare(loses, search.pass.state.total);
  for (const victim of victims) {
    const { grants, role, way, loses } = victim;
    const smallest = search.smallest.get(role);
    if (role.settings.guarantee && (!smallest || sizeOf(victim) < sizeOf(smallest)))
      search.smallest.set(role, victim);
    for (const grant of grants) search.victims.set(grant, way);
    search.losses.set(role, add(search.losses.get(role) ?? NONE, loses));
  }
}

function leftTo(search: Search, role: Role, lost: Resources): Resources {
  return excess(role.used, add(add(role.leaving, lost), search.losses.get(role) ?? NONE));
}

function isAtOwnLimit({ isAtLimit, queued }: Search, role: Role): boolean {
  return isAtLimit && role === queued.share.role;
}

/** Whether a role may lose `part`, after `lost` and what it is losing already. */
export function mayLose(search: Search, role: Role, part: Resources, lost: Resources): boolean {
  const { pass, queued, ground } = search;
  const used = leftTo(search, role, lost);
  if (isNone(used)) return false;
  if (isAtOwnLimit(search, role)) return true;
  // Tasks that hold nothing guaranteed are fair game, so only a real part can be protected.
  if (part !== role.used && isGuaranteed(role, part, used)) return false;
  if (ground === "interactive") return true;
  if (role === queued.share.role) return false;
  // A claimant ends at or under what it claims, so two roles never take turns as victims.
  if (ground === "guarantee") return true;
  return dominantShare(used, pass.state.total) > fairShareOf(pass, role) + 1e-9;
}

/**
 * A large victim can leave its role so far under its guarantee that a small one beside it would
 * claim its place straight back. Returns one of `chosen` that must therefore stay.
 */
export function findOneToSpare(
  search: Search,
  chosen: Victim[],
  taken: Victim[],
): Victim | undefined {
  const roles = new Set(
    chosen.map(({ role }) => role).filter(({ settings }) => settings.guarantee),
  );
  for (const role of roles) {
    const own = [...chosen, ...taken].filter((victim) => victim.role === role);
    const lost = own.reduce((sum, { loses }) => add(sum, loses), NONE);
    const wouldReturn = (victim: Victim): boolean =>
      !isAtOwnLimit(search, role) &&
      isGuaranteed(role, needOf(victim), add(leftTo(search, role, lost), victim.loses));
    const returning = own.concat(search.smallest.get(role) ?? []).find(wouldReturn);
    if (returning) return chosen.includes(returning) ? returning : own[0];
  }
  return undefined;
}

/**
 * It can also let waiting work of its role claim under the guarantee. Unless that fits in what is
 * `left` on the node, it would take the claimant's place. Returns a victim that must therefore stay.
 */
export function findOneThatShields(
  search: Search,
  victims: Victim[],
  node: Node,
  left: Resources,
): Victim | undefined {
  if (search.ground === "guarantee") return undefined;
  return victims.find(({ role }) => {
    const { guarantee } = role.settings;
    if (guarantee === undefined || isAtOwnLimit(search, role)) return false;
    const own = victims.filter((victim) => victim.role === role);
    const used = leftTo(
      search,
      role,
      own.reduce((sum, { loses }) => add(sum, loses), NONE),
    );
    if (!isGuaranteed(role, guarantee, used)) return false;
    for (const queued of queuedIn(role, 1)) {
      const wanted = wantedBy(queued);
      if (queued === search.queued || !isGuaranteed(role, wanted, add(used, wanted))) continue;
      if (!fits(wanted, left) && sitesFor(search.pass.state, queued)?.has(node)) return true;
    }
    return false;
  });
}

export function needOf({ grants, loses }: Victim): Resources {
  return grants[0]?.slot?.resources ?? loses;
}
