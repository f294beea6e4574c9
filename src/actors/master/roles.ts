/** Roles as the master stores, changes and shows them. */

import { borrowedBy } from "../../allocator/loans/borrowers.ts";
import { configureRole, queuedIn, roleNamed } from "../../allocator/roles.ts";
import { waitingTasks } from "../../allocator/state.ts";
import { nameSchema } from "../../protocol/demand.ts";
import {
  type Answer,
  type Results,
  ROLE_DEFAULTS,
  type RoleChange,
  type RoleSettings,
  refusal,
} from "../../protocol/requests.ts";
import {
  add,
  beyond,
  describeAmount,
  dominantShare,
  excess,
  isNone,
  NONE,
  type Quantities,
  type Resources,
  SCALE,
  toQuantities,
} from "../../protocol/resources.ts";
import type * as view from "../../protocol/views.ts";
import type { Turn } from "../turn.ts";
import { type Lead, tellFramework } from "./lead.ts";
import { put, type StoredRole } from "./registry.ts";
import { keyOfRecentShare } from "./role-history.ts";

const MAX_ROLES = 10_000;
const NO_SETTINGS: StoredRole = { weight: 1 };

export function roleNames({ registry }: Lead): string[] {
  return [...registry.roles.keys()].filter((name) => name !== ROLE_DEFAULTS).sort();
}

/** Each setting is the role's own if it has one, and else the default. */
function inForce({ weight, hasOwnWeight, ...own }: StoredRole, defaults: StoredRole): RoleSettings {
  const { hasOwnWeight: _, ...usual } = defaults;
  return { ...usual, ...own, ...((hasOwnWeight || weight !== 1) && { weight }) };
}

function defaultsOf({ registry }: Lead): StoredRole {
  return registry.roles.get(ROLE_DEFAULTS) ?? NO_SETTINGS;
}

function settingsOf(lead: Lead, name: string): RoleSettings {
  return inForce(lead.registry.roles.get(name) ?? NO_SETTINGS, defaultsOf(lead));
}

/** With the defaults, by which a framework knows that the list is whole. */
export function allRoles(lead: Lead): [string, RoleSettings][] {
  return [ROLE_DEFAULTS, ...roleNames(lead)].map((name) => [name, settingsOf(lead, name)]);
}

export function configureRoles(lead: Lead): void {
  lead.allocator.roleDefaults = settingsOf(lead, ROLE_DEFAULTS);
  for (const name of roleNames(lead)) configureRole(lead.allocator, name, settingsOf(lead, name));
}

function tellOfRoles(lead: Lead, roles: [string, RoleSettings][]): void {
  for (const framework of lead.frameworks.values())
    tellFramework(lead, framework, { type: "roles", roles });
}

/** A role exists from its first use. Returns the problem if it cannot. */
export function ensureRole(turn: Turn, lead: Lead, name: string): string | undefined {
  const { roles } = lead.registry;
  if (roles.has(name)) return undefined;
  if (roles.size >= MAX_ROLES) return `the cluster has ${MAX_ROLES} roles already`;
  put(turn, lead.registry, "roles", name, NO_SETTINGS);
  configureRole(lead.allocator, name, settingsOf(lead, name));
  return undefined;
}

function changed(before: StoredRole, { removesWeight, ...change }: RoleChange): StoredRole {
  const given = Object.entries(change).filter(([, value]) => value !== undefined);
  const isOwnOne = change.weight === 1 && !removesWeight;
  const weighted = change.weight !== undefined && { hasOwnWeight: isOwnOne || null };
  const merged = { ...before, ...Object.fromEntries(given), ...weighted };
  return Object.fromEntries(
    Object.entries(merged).filter(([, value]) => value !== null),
  ) as StoredRole;
}

export function setRole(
  turn: Turn,
  lead: Lead,
  name: string,
  change: RoleChange,
): Answer<Results["setRole"]> {
  const badName = nameSchema.safeParse(name).error?.issues[0];
  if (badName !== undefined) return refusal("invalid", `a role's name ${badName.message}`);
  const own = changed(lead.registry.roles.get(name) ?? NO_SETTINGS, change);
  const settings = inForce(own, defaultsOf(lead));
  const problem = findProblem(settings);
  if (problem !== undefined) {
    const hint = findProblem(own) ? "" : ", and one of the two is from `allot role list --default`";
    return refusal("invalid", problem + hint);
  }
  const full = ensureRole(turn, lead, name);
  if (full !== undefined) return refusal("full", full);
  put(turn, lead.registry, "roles", name, own);
  configureRole(lead.allocator, name, settings);
  tellOfRoles(lead, [[name, settings]]);
  const warnings = change.guarantee ? overpromised(lead) : [];
  if (name === "*") warnings.push(NO_WILDCARD);
  return { result: { role: showRole(lead, name), warnings } };
}

const NO_WILDCARD =
  "* is only the role of Mesos frameworks that name none. " +
  "For every role, use `allot role set --default`";

export function setRoleDefaults(
  turn: Turn,
  lead: Lead,
  change: RoleChange,
): Answer<Results["setRoleDefaults"]> {
  const defaults = changed(defaultsOf(lead), change);
  const problem = findProblem(defaults);
  if (problem !== undefined) return refusal("invalid", problem);
  for (const [name, own] of lead.registry.roles) {
    const clash = name !== ROLE_DEFAULTS && findProblem(inForce(own, defaults));
    if (clash)
      return refusal("conflict", `${clash}, as it would be for ${name}: set both there first`);
  }
  put(turn, lead.registry, "roles", ROLE_DEFAULTS, defaults);
  configureRoles(lead);
  tellOfRoles(lead, allRoles(lead));
  const warnings = change.guarantee ? overpromised(lead) : [];
  return { result: { defaults: showRoleDefaults(lead), warnings } };
}

export function removeRole(turn: Turn, lead: Lead, name: string): Answer<Results["removeRole"]> {
  const { registry, allocator } = lead;
  if (name === ROLE_DEFAULTS || !registry.roles.has(name))
    return refusal("not-found", `no role is named ${name}: see \`allot role list\``);
  if (!allocator.isRecovered) return refusal("unavailable", "agents are still registering");
  const framework = frameworkIn(lead, name);
  if (framework !== undefined)
    return refusal("conflict", `the framework ${framework} has work in the role ${name}`);
  put(turn, registry, "roles", name, null);
  put(turn, registry, "counters", keyOfRecentShare(name), null);
  allocator.roles.delete(name);
  tellOfRoles(lead, allRoles(lead));
  const ids = [...registry.tokens]
    .filter(
      ([, { user, roles, isRevoked }]) => !isRevoked && (user === name || roles.includes(name)),
    )
    .map(([id]) => id);
  const back = `it comes back, with the defaults, if a token that may use it does: ${ids.join(", ")}`;
  return { result: { name, warnings: ids.length > 0 ? [back] : [] } };
}

/** One that runs or wants tasks in the role, if any does. */
function frameworkIn({ allocator }: Lead, name: string): string | undefined {
  for (const [framework, { grants }] of allocator.roles.get(name)?.shares ?? []) {
    if (grants.length > 0) return framework;
    for (const { demand } of allocator.demands.get(framework)?.values() ?? [])
      if (demand.role === name) return framework;
  }
  return undefined;
}

function findProblem(settings: RoleSettings): string | undefined {
  const {
    guarantee = NONE,
    limit = NONE,
    defaultTimeLimitMs = 0,
    maxTimeLimitMs = Infinity,
  } = settings;
  if (!isNone(beyond(guarantee, limit))) return "a role's guarantee cannot be above its limit";
  if (defaultTimeLimitMs > maxTimeLimitMs)
    return "a role's default time limit cannot be above its maximum";
  return undefined;
}

function overpromised(lead: Lead): string[] {
  const { total } = lead.allocator;
  let promised = NONE;
  for (const name of roleNames(lead))
    promised = add(promised, settingsOf(lead, name).guarantee ?? NONE);
  return Object.keys(excess(promised, total)).map(
    (name) =>
      `guarantees add up to ${describeAmount(name, promised[name] ?? 0)}, ` +
      `but the cluster has ${describeAmount(name, total[name] ?? 0)}: not all can be kept`,
  );
}

/** CPUs and memory are always there, so that scripts need not check. */
export function showResources(resources: Resources, names: Resources = NONE): Quantities {
  const zeros = Object.fromEntries(Object.keys(names).map((name) => [name, 0]));
  return { cpus: 0, mem: 0, ...zeros, ...toQuantities(resources) };
}

export function showRole({ allocator }: Lead, name: string): view.Role {
  const role = roleNamed(allocator, name);
  let waiting = 0;
  for (const queued of queuedIn(role, Infinity))
    waiting += queued.demand.openEnded || queued.borrower ? 0 : waitingTasks(queued);
  for (const queued of allocator.interactive)
    waiting += queued.share.role === role ? waitingTasks(queued) : 0;
  return {
    name,
    ...showSettings(role.settings),
    used: showResources(
      add(
        role.used,
        borrowedBy(allocator.borrowers, ({ share }) => share.role === role),
      ),
    ),
    dominantShare: dominantShare(role.used, allocator.total),
    recentShare: role.recentShare,
    waiting,
  };
}

export function showRoleDefaults(lead: Lead): view.RoleDefaults {
  return showSettings(defaultsOf(lead));
}

function showSettings(settings: RoleSettings): view.RoleDefaults {
  const { weight, guarantee, limit, defaultMem, ...times } = settings;
  return {
    weight,
    guarantee: guarantee === undefined ? null : toQuantities(guarantee),
    limit: limit === undefined ? null : toQuantities(limit),
    reclaimAfterMs: times.reclaimAfterMs ?? null,
    defaultMem: defaultMem === undefined ? null : defaultMem / SCALE,
    defaultTimeLimitMs: times.defaultTimeLimitMs ?? null,
    maxTimeLimitMs: times.maxTimeLimitMs ?? null,
  };
}
