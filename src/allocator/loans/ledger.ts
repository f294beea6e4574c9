/** Who has which of the idle CPUs, as one pass shares them out among borrowers. */
import { add, excess, isNone, NONE, type Resources } from "../../protocol/resources.ts";
import { keptWhileSuspended } from "../../protocol/slot.ts";
import { outsideLanes } from "../nodes.ts";
import type { Pass } from "../pass.ts";
import { pastLimit } from "../roles.ts";
import type { Node, Role } from "../state.ts";
import { cpusOf } from "./borrowers.ts";

interface NodeAccount {
  /** Not yet given to any borrower in this pass. */
  spare: number;
  /** Of that, what running borrowers have whose turn in this pass is yet to come. */
  inUse: number;
  /** What all its borrowers want, frozen or not. */
  wanted: number;
}

export interface Ledger {
  readonly pass: Pass;
  readonly nodes: Map<Node, NodeAccount>;
  readonly roles: Map<Role, number>;
  /** What borrowers may yet keep while frozen, of each resource of which some is guaranteed. */
  readonly unpromised: Record<string, number>;
}

export function openLedger(pass: Pass): Ledger {
  const { state } = pass;
  const ledger: Ledger = { pass, nodes: new Map(), roles: new Map(), unpromised: {} };
  let promised = NONE;
  for (const { settings } of state.roles.values())
    if (settings.guarantee) promised = add(promised, keptWhileSuspended(settings.guarantee));
  const left = excess(state.total, promised);
  for (const name in promised) ledger.unpromised[name] = left[name] ?? 0;
  for (const grant of state.borrowers) {
    const account = accountOf(ledger, grant.node);
    account.wanted += cpusOf(grant);
    if (!grant.slot?.suspended) account.inUse += cpusOf(grant);
    noteKept(ledger, grant.held);
  }
  return ledger;
}

export function accountOf({ nodes }: Ledger, node: Node): NodeAccount {
  let account = nodes.get(node);
  if (account === undefined) {
    account = { spare: outsideLanes(node, node.free, Infinity).cpus ?? 0, inUse: 0, wanted: 0 };
    nodes.set(node, account);
  }
  return account;
}

export function noteKept({ unpromised }: Ledger, kept: Resources): void {
  for (const name in unpromised) unpromised[name] = (unpromised[name] ?? 0) - (kept[name] ?? 0);
}

/** With what it has borrowed so far in this pass. */
export function usedBy({ roles }: Ledger, role: Role): Resources {
  return add(role.used, { cpus: roles.get(role) ?? 0 });
}

export function hasSpare(ledger: Ledger, role: Role, node: Node, cpus: number): boolean {
  if (accountOf(ledger, node).spare < cpus) return false;
  const { limit } = role.settings;
  if (limit === undefined) return true;
  // Until it knows all that runs, a new leader cannot tell how near a role is to its limit.
  return ledger.pass.state.isRecovered && isNone(pastLimit(role, { cpus }, usedBy(ledger, role)));
}

export function takeSpare(ledger: Ledger, role: Role, node: Node, cpus: number): void {
  accountOf(ledger, node).spare -= cpus;
  ledger.roles.set(role, (ledger.roles.get(role) ?? 0) + cpus);
}
