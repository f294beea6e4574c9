/** All that the checker reads in an actor's state. It is worked out once for each state. */

import type { AgentState } from "../../src/actors/agent/state.ts";
import type { ExecutorState } from "../../src/actors/executor/state.ts";
import type { Driver } from "../../src/actors/framework/driver.ts";
import type { Channel } from "../../src/actors/link/channel.ts";
import type { Dialer } from "../../src/actors/link/dialer.ts";
import type { Lead } from "../../src/actors/master/lead.ts";
import type { MasterState } from "../../src/actors/master/master.ts";
import { nextAtMs } from "../../src/actors/timers.ts";
import { type Address, type Kind, kindOf } from "../../src/protocol/address.ts";
import { add, describe, fits, NONE } from "../../src/protocol/resources.ts";
import { heldBy } from "../../src/protocol/slot.ts";

export type Session = Pick<Channel, "peer" | "epoch" | "session" | "acked" | "sent" | "received">;

/** `self` is the address from which it was dialled. */
export type Dialled = Session & { readonly self: Address };

export interface Facts {
  /** Whom its dialer calls, and their newest epoch that it knows of. */
  readonly calls?: { readonly kind: Kind; readonly epoch: number };
  /** The sessions on which it beats, and all that it has. */
  readonly dialled: readonly Dialled[];
  readonly sessions: readonly Session[];
  /** What must be given back before all is quiet. */
  readonly holds: readonly string[];
  readonly hasWork?: boolean;
  /** Of an executor: the slots that have given up their CPUs. */
  readonly suspended?: readonly string[];
  /** Of a master in office. */
  readonly epoch?: number;
  readonly overLent?: string;
  readonly hasHold?: boolean;
  /** Whose silence its next timer waits for. */
  readonly suspects?: Address | "the leader";
}

interface SchedulerState {
  readonly driver: Driver;
  readonly isDone?: boolean;
  /** The scheduler of jobs has a second link, for applications. */
  readonly appsDriver?: Driver;
  readonly appsAddress?: Address;
}

export function factsOf(of: Address, state: unknown): Facts {
  const kind = kindOf(of);
  if (kind === "master") return ofMaster(state as MasterState);
  if (kind === "agent") {
    const { dialer, listener, slots, journal } = state as AgentState;
    return {
      ...links(of, dialer, listener?.channels.values()),
      holds: [...named("slot", slots), ...named("task", journal.attempts)],
    };
  }
  if (kind === "executor") {
    const { dialer, runners, reports, steps } = state as ExecutorState;
    return {
      ...links(of, dialer),
      holds: [
        ...named("slot", runners),
        ...named("news of", reports),
        ...named("the steps of", steps.byTask),
      ],
      suspended: [...runners.values()].flatMap(({ slot }) => (slot.suspended ? slot.key : [])),
    };
  }
  if (kind === "worker")
    return { ...links(of, (state as { dialer: Dialer }).dialer), dialled: [], holds: [] };
  const { driver, isDone, appsDriver, appsAddress } = state as SchedulerState;
  const own = links(of, driver.dialer);
  const apps = links(appsAddress, appsDriver?.dialer ?? null);
  return {
    calls: own.calls,
    dialled: [...own.dialled, ...apps.dialled],
    sessions: [...own.sessions, ...apps.sessions],
    holds: [driver, appsDriver ?? []].flat().flatMap(({ attempts }) => named("attempt", attempts)),
    hasWork: isDone === false,
  };
}

function named(what: string, items: ReadonlyMap<string, unknown>): string[] {
  return [...items.keys()].map((key) => `${what} ${key}`);
}

function links(self: Address, dialer: Dialer | null, called: Iterable<Channel> = []) {
  const dialled = dialer?.channel ?? null;
  const copy = ({ peer, epoch, session, acked, sent, received }: Channel): Session => ({
    peer,
    epoch,
    session,
    acked,
    sent,
    received,
  });
  const sessions = [...(dialled ? [dialled] : []), ...called].map(copy);
  const calls = dialer === null ? undefined : { kind: kindOf(dialer.target), epoch: dialer.epoch };
  return { calls, dialled: dialled ? [{ ...copy(dialled), self }] : [], sessions };
}

function ofMaster({ state, epoch, lead }: MasterState): Facts {
  const office = state === "opening" || state === "leading" ? { epoch } : {};
  if (lead === null) return { ...links("", null), ...office, holds: [], suspects: "the leader" };
  const slots = [...lead.agents.values()].flatMap((agent) => named("slot", agent.slots));
  const lasting = [...lead.offers.values()].filter(({ expiresAtMs }) => expiresAtMs === Infinity);
  return {
    ...links("", null, lead.listener.channels.values()),
    ...office,
    holds: [...slots, ...lasting.map(({ id }) => `offer ${id}`)],
    overLent: findOverLent(lead) ?? findLeak(lead),
    hasHold: lead.allocator.holders.length > 0,
    suspects: suspectOf(lead),
  };
}

/** Adds up offers and slots afresh, and does not trust the allocator's sums. */
function lentOn(lead: Lead, agentId: string) {
  const offers = [...lead.offers.values()].filter(({ agent }) => agent.id === agentId);
  const slots = [...(lead.agents.get(agentId)?.slots.values() ?? [])];
  return [
    ...offers.map(({ grant }) =>
      grant.borrowing ? { ...grant.held, cpus: grant.queued.demand.resources.cpus } : grant.held,
    ),
    ...slots.map(({ slot }) => add(heldBy(slot), { mem: slot.loan?.allowance ?? 0 })),
  ].reduce((sum, part) => add(sum, part), NONE);
}

function findOverLent(lead: Lead): string | undefined {
  for (const { id, stored } of lead.agents.values()) {
    const { name, resources } = stored.info;
    const lent = lentOn(lead, id);
    if (!fits(lent, resources))
      return `lends ${describe(lent)} on ${name}, which has ${describe(resources)}`;
  }
  return undefined;
}

function findLeak(lead: Lead): string | undefined {
  for (const { id, name, used } of lead.allocator.nodes.values()) {
    const lent = lentOn(lead, id);
    if (!fits(used, lent))
      return `counts ${describe(used)} on ${name}, but lends ${describe(lent)}`;
  }
  return undefined;
}

function suspectOf({ agentTimers, frameworkTimers, offerTimers, allocator }: Lead) {
  const workAtMs = Math.min(nextAtMs(offerTimers), allocator.wakeAtMs);
  const first = nextAtMs(agentTimers) <= nextAtMs(frameworkTimers) ? agentTimers : frameworkTimers;
  return nextAtMs(first) < workAtMs ? first.heap[0]?.key.channel?.peer : undefined;
}
