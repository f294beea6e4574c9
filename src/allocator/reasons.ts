/** Puts the agents' side of a wait into words. */

import { OWN_CAPABILITIES, tooOldTo } from "../protocol/capabilities.ts";
import { append } from "../protocol/collections.ts";
import { featureLabel } from "../protocol/demand.ts";
import { describe, describeAmount, excess, fits, isNone, NONE } from "../protocol/resources.ts";
import type { Reason } from "../protocol/views.ts";
import { avoids, isAvoiding } from "./avoid.ts";
import { closesTooSoon, describeClosing } from "./closing.ts";
import { capacityFor, capacityOnceUsable, MARKS, markedAs, matches, sitesFor } from "./fits.ts";
import { describeGpus, describeNoSuchGpus, whyNoGpus } from "./gpus/reasons.ts";
import { capabilityLabel } from "./nodes.ts";
import type { Holding, Pass } from "./pass.ts";
import { placeOn } from "./placement.ts";
import { pastLimit } from "./roles.ts";
import {
  type Allocator,
  fixedPortsOf,
  type Node,
  type QueuedDemand,
  wantedBy,
  widthOf,
} from "./state.ts";
import { isTooLargeForRole } from "./whole.ts";

export function jobName({ demand, share }: QueuedDemand): string {
  return demand.job === undefined
    ? `demand ${demand.id} of ${share.framework}`
    : `job ${demand.job}`;
}

/** Why the demand could not run even on an empty cluster. Without `inWords`, the message is empty. */
export function describeImpossible(
  state: Allocator,
  queued: QueuedDemand,
  inWords = true,
): Reason | undefined {
  const { role } = queued.share;
  const wanted = wantedBy(queued);
  if (!isNone(pastLimit(role, wanted, NONE))) {
    const limit = describe(role.settings.limit ?? NONE);
    const message = `needs ${describe(wanted)} at once, but role ${role.name} is limited to ${limit}`;
    return { code: "role-limit", message };
  }
  if (sitesFor(state, queued) !== null) return describeTooWhole(state, queued);
  if (!inWords) return { code: "too-large", message: "" };
  return describeParts(state, queued) ?? describeMismatch(state, queued);
}

function describeTooWhole({ nodes }: Allocator, queued: QueuedDemand): Reason | undefined {
  const { role } = queued.share;
  if (queued.demand.whole === undefined || role.settings.limit === undefined) return undefined;
  for (const node of nodes.values())
    if (capacityFor(queued, node) > 0 && !isTooLargeForRole(queued, node, NONE)) return undefined;
  const limit = `role ${role.name} is limited to ${describe(role.settings.limit)}`;
  return { code: "role-limit", message: `needs ${WHOLES[queued.demand.whole]}, but ${limit}` };
}

const WHOLES = { agent: "all of an agent", mem: "all of an agent's memory" } as const;

function describeParts(state: Allocator, queued: QueuedDemand): Reason | undefined {
  const part = queued.parts.find((one) => sitesFor(state, one) === null);
  if (part !== undefined) {
    const { code, message } = describeMismatch(state, part);
    const isItsOwn = queued.parts.length > 1 && code !== "no-agents";
    return { code, message: isItsOwn ? `${part.demand.id}: ${message}` : message };
  }
  if (queued.parts.length === 0) return undefined;
  const needs = `needs ${describe(wantedBy(queued))} at once`;
  const message = fits(wantedBy(queued), state.total)
    ? `${needs}, for which the agents that it may use have no room`
    : `${needs}, but the cluster has ${describe(state.total)}`;
  return { code: "too-large", message };
}

const FEATURES = [
  ["containers", "run containers"],
  ["dumps", "restore a container's checkpoint"],
] as const;

/** If only its release keeps the node from the demand: what is too old, for what, and the remedy. */
function describeAge({ fit, demand }: QueuedDemand, node: Node): string | undefined {
  const others = { ...fit.require };
  const lacked = OWN_CAPABILITIES.filter((name) => {
    const label = capabilityLabel(name);
    return label in others && node.can[label] !== "true" && delete others[label];
  });
  if (lacked.length === 0 || !matches(node, others) || !fits(demand.resources, node.total)) {
    return undefined;
  }
  return lacked.some((name) => node.can[capabilityLabel(name)] === "agent")
    ? `${tooOldTo(lacked)} (upgrade allot there, and replace the executor)`
    : `running an executor ${tooOldTo(lacked)} (it is replaced once the agent is idle: drain the agent to bring that about)`;
}

function whyUnusable({ isOnHold, problem }: Node): string {
  if (isOnHold) return "on hold until `allot token release`";
  return problem === null ? "draining or unreachable" : "unhealthy";
}

/** In brackets, or empty. */
function describeAbsent({ nodes }: Allocator): string {
  const absent = new Map<string, Node[]>();
  for (const node of nodes.values()) if (!node.isUsable) append(absent, whyUnusable(node), node);
  const notes = [...absent].map(([why, [first, ...more]]) => {
    const example = first?.problem ? `, ${first.name} because ${first.problem}` : "";
    return `${agents(1 + more.length)} ${why}${example}`;
  });
  return notes.length === 0 ? "" : ` (${notes.join("; ")})`;
}

function describeMismatch(state: Allocator, queued: QueuedDemand): Reason {
  const { resources, maxPerAgent } = queued.demand;
  const { require } = queued.fit;
  const usable = [...state.nodes.values()].filter((node) => node.isUsable);
  const note = describeAbsent(state);
  if (usable.length === 0) return { code: "no-agents", message: `no agent is available${note}` };
  if (isAvoiding(queued)) {
    const message = `too few agents are available besides those where it has failed${note}`;
    return { code: "no-agents", message };
  }

  const old = usable.filter((node) => describeAge(queued, node) !== undefined);
  if (old[0] !== undefined) {
    const more = old.length > 1 ? `; ${agents(old.length)} too old in all` : "";
    return {
      code: "too-old",
      message: `agent ${old[0].name} is ${describeAge(queued, old[0])}${more}`,
    };
  }
  const nodes = usable.filter((node) => matches(node, require));
  if (nodes.length === 0) {
    for (const [feature, what] of FEATURES) {
      const label = featureLabel(feature);
      if (!(label in require) || usable.some(({ labels }) => label in labels)) continue;
      return { code: "no-runtime", message: `no agent can ${what}${note}: see \`allot doctor\`` };
    }
    const all = Object.entries(require);
    const absent = all.filter(
      ([name, values]) => !usable.some((node) => matches(node, { [name]: values })),
    );
    const list = (absent.length > 0 ? absent : all).map(([name, values]) =>
      name.startsWith(MARKS.excluded)
        ? `a ${name.slice(1)} other than ${values.join(",")}`
        : `${name}=${values.join(",")}`,
    );
    return { code: "no-attribute", message: `no agent has ${list.join(" and ")}${note}` };
  }
  const which = nodes.length < usable.length ? "matching agent" : "agent";
  const noGpus = describeNoSuchGpus(queued, nodes, which);
  if (noGpus !== undefined) return { code: "too-large", message: noGpus + note };
  const largest = (name: string): Node =>
    nodes.reduce((best, node) => ((node.total[name] ?? 0) > (best.total[name] ?? 0) ? node : best));
  const short = Object.entries(resources).flatMap(([name, amount]) => {
    const { total, name: agent } = largest(name);
    const needs = `needs ${describeAmount(name, amount)}`;
    const most = total[name] ?? 0;
    if (most >= amount) return [];
    if (most === 0) return `${needs}, but no ${which} has any`;
    return `${needs}, but the largest ${which} (${agent}) has ${describeAmount(name, most)}`;
  });
  if (short.length > 0) return { code: "too-large", message: short.join("; ") + note };
  if (!nodes.some((node) => fits(resources, node.total))) {
    const { name, total } = largest("cpus");
    const message = `needs ${describe(resources)} on one agent; the largest ${which} (${name}) has ${describe(total)}`;
    return { code: "too-large", message: message + note };
  }
  const closing = nodes.filter(
    (node) => closesTooSoon(node, queued) && capacityOnceUsable(queued, node) > 0,
  );
  const inAll = (some: Node[]) =>
    some.reduce((sum, one) => sum + capacityOnceUsable(queued, one), 0);
  if (closing.length > 0 && inAll(nodes) >= widthOf(queued))
    return describeClosing(queued, closing);
  const capacity = nodes.reduce((sum, node) => sum + capacityFor(queued, node), 0);
  if (capacity === 0) {
    const message = `needs ${describe(resources)}, which only lanes for shorter tasks have: give it a shorter time limit`;
    return { code: "lane", message };
  }
  const [port] = fixedPortsOf(queued);
  if (port !== undefined) {
    const { size } = new Set(
      nodes.flatMap((node) => (capacityFor(queued, node) > 0 ? node.host : [])),
    );
    const message = `${queued.count} tasks each need port ${port}, and so a host of their own, but the ${which}s with room are on ${size === 1 ? "1 host" : `${size} hosts`}`;
    return { code: "too-large", message: message + note };
  }
  const each = maxPerAgent === undefined ? "" : `, at most ${maxPerAgent} on an agent`;
  const message = `a gang of ${queued.count} tasks of ${describe(resources)} each${each}, but the ${which}s have room for ${capacity}`;
  return { code: "too-large", message: message + note };
}

/** `part` is the demand itself, or one of its parts. */
export function describeTakenPorts(part: QueuedDemand, queued: QueuedDemand): Reason {
  const who = part === queued ? "" : `${part.demand.id}: `;
  const ports = fixedPortsOf(part).map((port) => `port ${port}`);
  const where =
    widthOf(part) > 1 ? `on each of ${widthOf(part)} hosts` : "on a host that could run it";
  return {
    code: "port",
    message: `${who}waits for other tasks to free ${ports.join(" and ")} ${where}`,
  };
}

function agents(count: number): string {
  return count === 1 ? "1 agent is" : `${count} agents are`;
}

const OBSTACLES = {
  declined: "declined by its framework",
  closing: "to be drained before its time limit would end",
  port: "on a host where its port is taken",
  lane: "kept for short tasks",
  earmarked: "kept for work that was preempted or is preempting",
  "max-per-agent": "at its maximum of tasks per agent",
  "in-use": "in use by other tasks",
  borrowed: "borrowed by a task that a service could keep frozen for ever",
  "role-limit": "more than its role's limit has room for",
} as const;

/** Every agent, counted under the first thing that keeps the demand from it. */
export function countAgents(pass: Pass, queued: QueuedDemand): Reason[] {
  const { resources } = queued.demand;
  const counts = new Map<string, number>();
  const excluded = markedAs("excluded", queued.demand.exclude);
  const holdings = new Set<Holding>();
  let room = 0;
  const verdictOn = (node: Node): string => {
    if (!node.isUsable) return whyUnusable(node);
    if (avoids(queued, node)) return "avoided, as it has failed there";
    if (!matches(node, excluded)) return "excluded";
    if (queued.demand.image && !(featureLabel("containers") in node.labels))
      return "without a container runtime";
    if (!matches(node, queued.fit.require))
      return describeAge(queued, node) ?? "without the required attributes";
    if (!fits(resources, node.total)) return "too small";
    if (closesTooSoon(node, queued)) return OBSTACLES.closing;
    const short = Object.keys(excess(resources, node.free));
    const noGpus = whyNoGpus(queued, node, short.length > 0);
    if (noGpus !== undefined) return noGpus;
    if (short.length > 0) return `short of free ${short.map(nameOf).join(" and ")}`;
    const placement = placeOn(pass, queued, node, widthOf(queued));
    if (typeof placement === "string") return OBSTACLES[placement];
    if ("sites" in placement) {
      holdings.add(placement);
      return `held for ${jobName(placement.queued)}`;
    }
    room += placement.tasks;
    return widthOf(queued) > 1 ? "free for only some of them" : "free";
  };
  for (const node of pass.state.nodes.values()) {
    const verdict = verdictOn(node);
    counts.set(verdict, (counts.get(verdict) ?? 0) + 1);
  }
  const tally = [...counts].map(([verdict, count]) => `${agents(count)} ${verdict}`).join(", ");
  // Each agent could take some of a gang, while a hold has no use for them all to be taken.
  if (room >= widthOf(queued)) for (const holding of pass.holdings) holdings.add(holding);
  return [
    ...[...holdings].map(({ queued: holder }) => ({
      code: "held",
      message:
        `free resources are held for ${holder.demand.gang ? "the gang of " : ""}${jobName(holder)}; ` +
        "a task may use them if its time limit ends before they are needed",
    })),
    { code: "resources", message: `${describeNeed(queued)}${describeGpus(queued)}: ${tally}` },
  ];
}

function describeNeed(queued: QueuedDemand): string {
  const { gang, resources, whole } = queued.demand;
  if (whole) return `needs ${WHOLES[whole]}${queued.count > 1 ? " for each task" : ""}`;
  if (queued.parts.length > 0) return `needs ${describe(wantedBy(queued))} at once`;
  return gang && queued.count > 1
    ? `needs room for a gang of ${queued.count} tasks of ${describe(resources)} each`
    : `needs ${describe(resources)}`;
}

function nameOf(resource: string): string {
  return { cpus: "CPUs", mem: "memory", gpus: "GPUs" }[resource] ?? resource;
}
