/** Roles as the master stores, changes and shows them. */
import { configureRole, queuedIn, roleNamed } from "../../allocator/roles.ts";
import { waitingTasks } from "../../allocator/state.ts";
import { nameSchema } from "../../protocol/demand.ts";
import type { Answer, Results, RoleChange, RoleSettings } from "../../protocol/requests.ts";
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
import { put } from "./registry.ts";

const MAX_ROLES = 10_000;

/** A role exists from its first use. Returns the problem if it cannot. */
export function ensureRole(turn: Turn, lead: Lead, name: string): string | undefined {
  const { roles } = lead.registry;
  if (roles.has(name)) return undefined;
  if (roles.size >= MAX_ROLES) return `the cluster has ${MAX_ROLES} roles already`;
  put(turn, lead.registry, "roles", name, { weight: 1 });
  return undefined;
}

export function setRole(
  turn: Turn,
  lead: Lead,
  name: string,
  change: RoleChange,
): Answer<Results["setRole"]> {
  const merged = { weight: 1, ...lead.registry.roles.get(name), ...withoutUndefined(change) };
  const settings = Object.fromEntries(
    Object.entries(merged).filter(([, value]) => value !== null),
  ) as RoleSettings;
  const problem = findProblem(name, settings);
  if (problem !== undefined) return { refusal: { code: "invalid", message: problem } };
  const full = ensureRole(turn, lead, name);
  if (full !== undefined) return { refusal: { code: "full", message: full } };
  put(turn, lead.registry, "roles", name, settings);
  configureRole(lead.allocator, name, settings);
  for (const framework of lead.frameworks.values()) {
    tellFramework(lead, framework, { type: "roles", roles: [[name, settings]] });
  }
  return {
    result: { role: showRole(lead, name), warnings: change.guarantee ? overpromised(lead) : [] },
  };
}

function withoutUndefined(change: RoleChange): object {
  return Object.fromEntries(Object.entries(change).filter(([, value]) => value !== undefined));
}

function findProblem(name: string, settings: RoleSettings): string | undefined {
  const {
    guarantee = NONE,
    limit = NONE,
    defaultTimeLimitMs = 0,
    maxTimeLimitMs = Infinity,
  } = settings;
  const badName = nameSchema.safeParse(name).error?.issues[0];
  if (badName !== undefined) return `a role's name ${badName.message}`;
  if (!isNone(beyond(guarantee, limit))) return "a role's guarantee cannot be above its limit";
  if (defaultTimeLimitMs > maxTimeLimitMs)
    return "a role's default time limit cannot be above its maximum";
  return undefined;
}

function overpromised({ registry, allocator: { total } }: Lead): string[] {
  let promised = NONE;
  for (const { guarantee } of registry.roles.values()) promised = add(promised, guarantee ?? NONE);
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
  const { weight, guarantee, limit, defaultMem, ...times } = role.settings;
  let waiting = 0;
  for (const queued of queuedIn(role, Infinity))
    waiting += queued.demand.openEnded ? 0 : waitingTasks(queued);
  for (const queued of allocator.interactive)
    waiting += queued.share.role === role ? waitingTasks(queued) : 0;
  return {
    name,
    weight,
    guarantee: guarantee === undefined ? null : toQuantities(guarantee),
    limit: limit === undefined ? null : toQuantities(limit),
    used: showResources(role.used),
    dominantShare: dominantShare(role.used, allocator.total),
    waiting,
    reclaimAfterMs: times.reclaimAfterMs ?? null,
    defaultMem: defaultMem === undefined ? null : defaultMem / SCALE,
    defaultTimeLimitMs: times.defaultTimeLimitMs ?? null,
    maxTimeLimitMs: times.maxTimeLimitMs ?? null,
  };
}
