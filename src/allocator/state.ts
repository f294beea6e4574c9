/**
 * What the allocator knows. It is plain data with shared references, and no function here reads a
 * clock: time comes in as an argument.
 */
import type { Load } from "../protocol/applications.ts";
import type { Demand } from "../protocol/demand.ts";
import type { Constraints } from "../protocol/job-spec.ts";
import type { RoleSettings } from "../protocol/requests.ts";
import { add, NONE, type Resources } from "../protocol/resources.ts";
import { sizeOfTasks } from "../protocol/sizes.ts";
import type { Slot } from "../protocol/slot.ts";
import type { HoldContext, HoldState } from "../statecharts/hold.ts";
import type { AllocatorSettings } from "./settings.ts";

/** An agent's resources. */
export interface Node {
  readonly id: string;
  readonly name: string;
  readonly host: string;
  readonly attributes: Readonly<Record<string, string>>;
  /** What constraints are matched against: its attributes, features and images. */
  readonly labels: Record<string, string>;
  /** And its capabilities, which nodes of this release share. See `capabilityLabel`. */
  readonly can: Readonly<Record<string, string>>;
  images: readonly string[];
  load: Load | undefined;
  readonly total: Resources;
  /** By position. `stock` is `total` with these, as are `free`, `leaving` and lanes: see gpus/. */
  readonly gpus: readonly Device[];
  readonly stock: Resources;
  /** Tasks longer than `maxDurationMs` may use `ceiling` between them. Shortest first. */
  readonly lanes: readonly {
    readonly maxDurationMs: number;
    readonly ceiling: Resources;
    used: Resources;
  }[];
  /** Oldest first. A list, as a set that changes so often keeps reading its members' hashes. */
  readonly grants: Grant[];
  used: Resources;
  free: Resources;
  /** Of `used`, what tasks that were told to make way will give back. */
  leaving: Resources;
  isUsable: boolean;
  /** Why its agent is unhealthy, if it is. */
  problem: string | null;
  /** Why it is not usable, for those who ask. */
  isOnHold?: boolean;
  /** When it will be drained. `clock` is the allocator's. See closing.ts. */
  closing?: { readonly atMs: number; readonly clock: { readonly nowMs: number } } | undefined;
  /** In its log of `Allocator.freed`; -1 for none. */
  row: number;
  /** How much of its GPUs the mix could use, when that was last asked. */
  worth: { room: Resources; weighed: Mix["weighed"]; free: number[]; usable: number } | null;
}

export interface Device {
  /** As a resource of its node. */
  readonly name: string;
  readonly model: string | undefined;
  readonly types: ReadonlySet<string>;
  /** Zero if it is withdrawn. */
  readonly size: number;
  lent: number;
}

/** Like requests for GPUs, with their mean CPUs and memory. */
export interface RequestKind {
  readonly key: string;
  /** The same for kinds that can use the same devices. */
  readonly group: string;
  readonly types: readonly string[];
  readonly gpus: number;
  cpus: number;
  mem: number;
  /** Of tasks, each counting for less as others follow. */
  count: number;
}

/** See gpus/mix.ts. */
export interface Mix {
  readonly kinds: Map<string, RequestKind>;
  /** The commonest, as they were `unweighed` tasks ago, by group; and the sum of their counts. */
  weighed: readonly RequestKind[];
  weight: number;
  unweighed: number;
}

/** Resources lent on one node, as an offer or as a slot. */
export interface Grant {
  /** Rises with age, youngest last. */
  readonly serial: number;
  readonly node: Node;
  readonly share: Share;
  /** Among its share's grants; -1 once it is released. */
  place: number;
  readonly demand: string;
  /** Null for an offer. Its `ranMs` is as of `sinceMs`. */
  slot: Slot | null;
  sinceMs: number;
  /** For an offer: whose waiting tasks it stands for, and how many. */
  readonly queued: QueuedDemand | null;
  tasks: number;
  /** An offer of room that was taken from others. No claim takes it, so claims cannot go round. */
  isWon: boolean;
  held: Resources;
  /** Where its `gpus` lie. */
  devices: Resources;
  ports: readonly number[];
  /** Infinity for no limit. */
  durationMs: number;
  /** Set while its CPUs are only borrowed, and so are not in `held`. See loans/. */
  borrowing: Borrowing | null;
}

export interface Borrowing {
  /** Before it was last thawed. */
  frozenMs: number;
  /** After a failover: when it goes back into the queue, and as of when. */
  rejoining: { readonly atMs: number; readonly submittedMs: number } | null;
}

export type Place = Pick<QueuedDemand, "eraMs" | "deadlineMs">;

export interface Role {
  readonly name: string;
  settings: RoleSettings;
  readonly shares: Map<string, Share>;
  used: Resources;
  leaving: Resources;
  /** The part of `used` that services keep until somebody stops them. */
  permanent: Resources;
  readonly suspended: Set<Grant>;
  /** Breaks ties, so that equals take turns. */
  servedAt: number;
  /** Its first demand that found no room in the last pass. */
  blocked: QueuedDemand | null;
  /** Since when it has waited under its fair share; Infinity if it does not. */
  starvedSinceMs: number;
  /** Its dominant share, averaged over the last hour or so, as of `usageAtMs`. */
  usage: number;
  usageAtMs: number;
  /** Its mean dominant share as of `Allocator.history`, and its share times the time since. */
  recentShare: number;
  busyMs: number;
  /** What its shapes add to its wish, as of that `Allocator.nodesVersion`. See `wishOf`. */
  wished: Resources;
  wishedVersion: number;
}

/** One framework's part in one role. */
export interface Share {
  readonly role: Role;
  readonly framework: string;
  /** By user, as a priority orders only that user's own demands. */
  readonly queues: Map<string, Queue>;
  /** Oldest first, with `gaps` where some were released. See share-grants.ts. */
  readonly grants: (Grant | null)[];
  gaps: number;
  used: Resources;
  servedAt: number;
  /** When its latest demand with no duration arrived. See order.ts. */
  barrierMs: number;
}

export interface Queue {
  readonly share: Share;
  readonly user: string;
  /** In the order of their first demands. */
  readonly shapes: Shape[];
  readonly byKey: Map<string, Shape>;
  /** How many of its shapes have each. */
  readonly fits: Map<Fit, number>;
  /** By job: when a task last started on an agent that it prefers. */
  readonly servedNearAtMs: Map<string, number>;
}

/** Waiting demands so alike that, if the first does not fit, none does. */
export interface Shape {
  readonly key: string;
  readonly queue: Queue;
  readonly fit: Fit;
  readonly demands: QueuedDemand[];
  /** Its waiting tasks, and those of them that its role's `wished` counts. */
  tasks: number;
  wished: number;
  /** Since when it has passed over agents that it does not prefer; Infinity if it has not. */
  skippingSinceMs: number;
}

/** A demand, with its place in the queue. */
export interface QueuedDemand {
  readonly serial: number;
  readonly share: Share;
  readonly demand: Demand;
  readonly submittedMs: number;
  /** Where it stands: by era, then by deadline. */
  readonly eraMs: number;
  readonly deadlineMs: number;
  readonly fit: Fit;
  /** The same, on the agents that it prefers. */
  readonly preferred: Fit | null;
  /** And on those that have its image, which are tried first but never waited for. */
  readonly cached: Fit | null;
  /** Where its own tasks only stand in for unlike ones: a gang for each kind, in no queue. */
  readonly parts: readonly QueuedDemand[];
  /** Set if it stands for a task that has started on a loan, and waits for CPUs of its own. */
  readonly borrower: Grant | null;
  /** Tasks not launched, and of those, the ones that outstanding offers stand for. */
  count: number;
  offered: number;
  /** Null unless tasks are waiting. */
  shape: Shape | null;
  /** Its part of the shape's `tasks`. */
  counted: number;
  hold: Hold | null;
  /** Nodes that it declined, and until when. */
  refusals: Map<Node, number> | null;
}

export interface Hold extends HoldContext {
  state: HoldState;
  /** `Allocator.serial` when it began to gather. */
  anchor: number;
  expiries: number;
  /** `Allocator.granted` when it began. */
  readonly grantedBefore: number;
}

/** On what ground a demand may take from others. */
export type Ground = "interactive" | "guarantee" | "fair-share";

/** A demand that has preempted lately. It outlasts its place in the queue. See circles.ts. */
interface Claimant {
  /** The slots that it has gained since, less those that it has lost. */
  slots: number;
  /** The most tasks that it has had or been promised, and how often it has preempted for no more. */
  most: number;
  inVain: number;
  /** When it may preempt again. */
  freeAtMs: number;
}

/** The nodes that may have room for tasks of one size and one set of constraints. */
export interface Fit {
  readonly resources: Resources;
  readonly require: Constraints;
  /** See `typeName`. Empty for any. */
  readonly gpuTypes: readonly string[];
  /** The same for sizes that want the same resources on the same agents. */
  readonly kind: string;
  readonly plain: OpenNodes;
  readonly withGpus: OpenNodes;
  /** See `sitesFor`. */
  readonly sites: Map<string | number, Sites>;
  /** The rows written to `Allocator.freed` when this pass found it no room; else -1. See shut-out.ts. */
  shutOutAt: number;
}

/** Those among the nodes freed up to `seen` that had room when last looked at. */
export interface OpenNodes {
  readonly nodes: Set<Node>;
  seen: number;
}

export interface Sites {
  /** `Allocator.nodesVersion`, and the rows written to `Allocator.freed`, when they were sought. */
  readonly version: number;
  readonly seen: number;
  /** After this, one of them is too near its drain. */
  readonly untilMs: number;
  readonly nodes: Set<Node> | null;
}

/** Resources on a node that are kept for one claimant, or for a suspended task if that is null. */
export interface Earmark {
  readonly queued: QueuedDemand | null;
  readonly node: Node;
  readonly resources: Resources;
}

/** The nodes that gained room, in that order: see freed.ts. */
export interface FreedLog {
  /** The number of its latest row, of those ever written to either log. */
  written: number;
  /** Each row's number. */
  readonly numbers: number[];
  /** Null where the node has a later row, or is unusable. */
  readonly nodes: (Node | null)[];
  /** What is free there now; -1 for no node. */
  readonly cpus: number[];
  readonly mem: number[];
  /** Empty in the log of nodes that have none. */
  readonly gpus: number[];
  /** The rows that have a node. */
  size: number;
}

export interface Allocator {
  readonly settings: AllocatorSettings;
  readonly nodes: Map<string, Node>;
  total: Resources;
  /** Rises when a node comes, goes, or changes whether it is usable. */
  nodesVersion: number;
  /** The time of the latest pass, once some node has had a drain planned. */
  clock?: { nowMs: number };
  /** Nodes with GPUs are kept apart, as other work goes there last. */
  readonly freed: { readonly plain: FreedLog; readonly withGpus: FreedLog };
  /** How often a node with GPUs was lent. */
  gpuTurns: number;
  readonly mix: Mix;
  readonly nodesWithLeavers: Set<Node>;
  readonly fits: Map<string, Fit>;
  readonly roles: Map<string, Role>;
  /** Of a role that is yet to be configured. */
  roleDefaults: RoleSettings;
  /** Those with a waiting demand or a suspended task. */
  readonly waiting: Set<Role>;
  /** By framework, then by id. */
  readonly demands: Map<string, Map<string, QueuedDemand>>;
  /** Waiting demands that are interactive. They are in no queue. */
  readonly interactive: Set<QueuedDemand>;
  interactiveUsed: Resources;
  /** By framework and id. */
  readonly claimants: Map<string, Claimant>;
  /** Shapes by the agents that they prefer. */
  readonly byPreference: Map<string, Set<Shape>>;
  readonly gangs: Map<string, Set<Grant>>;
  readonly borrowers: Set<Grant>;
  /** In use, as `host port`; and how far the round of assigned ports has got. */
  readonly ports: Set<string>;
  lastPort: number;
  /** How many nodes have each digest. */
  readonly imageHolders: Map<string, number>;
  /** False while a new leader does not yet know all that runs: it then revokes nothing. */
  isRecovered: boolean;
  serial: number;
  /** The dominant shares of all grants ever made, summed: a clock that ticks with turnover. */
  granted: number;
  lotteryState: number;
  /** When the roles' recent shares were worked out, and over how long a time. See history.ts. */
  readonly history: { atMs: number | null; spanMs: number; storedAtMs: number };
  /** Whether a pass could decide anything, and when one could if nothing changes. */
  isDirty: boolean;
  wakeAtMs: number;
  /** What the last pass kept for whom, for explanations. */
  holders: QueuedDemand[];
  earmarks: Earmark[];
}

function emptyLog(): FreedLog {
  return { written: 0, numbers: [], nodes: [], cpus: [], mem: [], gpus: [], size: 0 };
}

export function createAllocator(settings: AllocatorSettings): Allocator {
  return {
    settings,
    nodes: new Map(),
    total: NONE,
    nodesVersion: 0,
    freed: { plain: emptyLog(), withGpus: emptyLog() },
    gpuTurns: 0,
    mix: { kinds: new Map(), weighed: [], weight: 0, unweighed: 0 },
    nodesWithLeavers: new Set(),
    fits: new Map(),
    roles: new Map(),
    roleDefaults: { weight: 1 },
    waiting: new Set(),
    demands: new Map(),
    interactive: new Set(),
    interactiveUsed: NONE,
    claimants: new Map(),
    byPreference: new Map(),
    gangs: new Map(),
    borrowers: new Set(),
    ports: new Set(),
    lastPort: 0,
    imageHolders: new Map(),
    isRecovered: true,
    serial: 0,
    granted: 0,
    lotteryState: settings.seed,
    history: { atMs: null, spanMs: 0, storedAtMs: 0 },
    isDirty: false,
    wakeAtMs: Infinity,
    holders: [],
    earmarks: [],
  };
}

export function nextSerial(state: Allocator): number {
  state.serial += 1;
  return state.serial;
}

/** A gang waits whole or not at all. */
export function waitingTasks({ count, offered, demand }: QueuedDemand): number {
  return demand.gang && offered > 0 ? 0 : Math.max(0, count - offered);
}

/** How many tasks must start together. */
export function widthOf(queued: QueuedDemand): number {
  return queued.demand.gang ? queued.count : 1;
}

/** What so many of its tasks take. Those that take an agent whole, or spread, may take more. */
export function leastFor({ demand }: QueuedDemand, tasks: number): Resources {
  const sizing = demand.whole ? { ...demand, whole: undefined } : demand;
  return sizeOfTasks(sizing, tasks, NONE);
}

/** All that must start together. */
export function wantedBy(queued: QueuedDemand): Resources {
  if (queued.parts.length === 0) return leastFor(queued, widthOf(queued));
  return queued.parts.reduce((sum, part) => add(sum, wantedBy(part)), NONE);
}

export function durationOf(queued: QueuedDemand): number {
  return queued.demand.durationMs ?? Infinity;
}

/** The ports that each of its tasks must have. With a choice, they are the framework's concern. */
export function fixedPortsOf({ demand }: QueuedDemand): readonly number[] {
  return (demand.choice ? undefined : demand.fixedPorts) ?? NO_PORTS;
}

export const NO_PORTS: readonly number[] = [];
