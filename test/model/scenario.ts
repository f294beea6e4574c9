/** What a scenario says. See docs/model-checking.md. */
import type { Actor } from "../../src/actors/actor.ts";
import type { LinkTiming, MasterSettings } from "../../src/actors/settings.ts";
import type { Request } from "../../src/protocol/requests.ts";
import type { Quantities } from "../../src/protocol/resources.ts";
import type { Actors } from "../../src/simulator/cluster.ts";

/** Further off than any timer that a scenario studies. See `Lives.resend`. */
export const FAR_MS = 1e12;

export const LINK: LinkTiming = { heartbeatMs: Infinity, ackDelayMs: 0, resendMs: FAR_MS };

export const FAULTS = [
  "drops",
  "duplicates",
  "delays",
  "timeouts",
  "crashes",
  "snapshots",
  "fullDisks",
] as const;
export type Fault = (typeof FAULTS)[number];

/** The most faults of each kind on one path, and of all kinds together. A missing kind has none. */
export type Bounds = Partial<Record<Fault, number>> & { readonly total: number };

/** At most `total` faults: any of the bus, and of other kinds as many as are given. */
export function upTo(total: number, others: Partial<Bounds> = {}): Bounds {
  return { drops: total, duplicates: total, delays: total, ...others, total };
}

export const SUCCEEDED = "succeeded (exit)";
export const NEVER_STARTED = "dropped (never-started)";
export const TWO_AGENTS = [{ cpus: 1 }, { cpus: 1 }];

/** Something that a process is handed at once, such as a call of its program, or `stop`. */
export interface Handed {
  readonly type: "hand";
  readonly to: string;
  readonly input: { readonly type: string };
}

/** See events.ts. */
export interface Scripted {
  readonly type: "event";
  readonly says: string;
  /** It waits for a `World` in which this holds. */
  when?(world): boolean;
  /** It is given a `Move`. */
  happen(move): void;
}

/** See `steady` and `expecting` in requests.ts. */
export type Asked = Request & {
  readonly steady?: (result) => unknown;
  readonly expected?: unknown;
};

export type Line = Asked | Handed | Scripted;

/** Processes are named `master-1`, `batch-1`, `agent-1`, `executor-1` and so on. */
export interface Scenario {
  readonly name: string;
  /** By default, one agent with one CPU, one master, and one scheduler of the batch framework. */
  readonly agents?: readonly Quantities[];
  readonly masters?: number;
  readonly schedulers?: number;
  /**
   * Further frameworks, by name. Each state has a `driver`, and `isDone: false` while work is left.
   * Those named alike but for a number, as `pool-1` and `pool-2`, share a journal.
   */
  readonly frameworks?: Readonly<
    Record<string, (name: string, instance: string) => Actor<unknown>>
  >;
  /** The master's timers are off unless they are set here. */
  readonly settings?: Partial<MasterSettings>;
  /** Stand-ins for the real actors. */
  readonly actors?: Partial<Actors>;

  /** Gone through before the search, with no fault. The cluster settles after each line. */
  readonly setUp?: readonly Line[];
  /** Gone through during the search, each at any moment after the one before was answered. */
  readonly requests?: readonly Line[];

  /** Those whose timers may ring at any moment, and not only once all else is quiet. */
  readonly timeOut?: readonly string[];
  /** Those that may be killed, and whether each is then started again. Agents restart executors. */
  readonly crash?: Readonly<Record<string, "restarts" | "stays down">>;
  /** Those whose disks may be full for a while. Their writes must be slow. */
  readonly fill?: readonly string[];
  /** Whether the scenario's faults may leave a task with the outcome `lost`. */
  readonly mayLose?: boolean;
  /** Whether a task may start beside its earlier attempt, as a successor with `surge` does. */
  readonly mayOverlap?: boolean;

  /** What takes steps of its own. All else happens within the step that causes it. */
  readonly slow?: {
    /** The journal writes of these processes. */
    readonly writes?: readonly string[];
    /** The opening of a journal, and the news that it is open. */
    readonly openings?: boolean;
    /** Frames between an agent and its executor. */
    readonly executors?: boolean;
    /** A task's exit, the news of it, and the news that its last process is gone. */
    readonly exits?: boolean;
    readonly acknowledgements?: boolean;
  };

  /** Those that play a small part: frames from and to them arrive at once, and never fail. */
  readonly bystanders?: readonly string[];

  /** An invariant of its own, for every state. It throws a Violation. */
  readonly check?: (world, model) => void;

  /** What some path must show, or the scenario misses its point: see `Model.sights`. */
  readonly shows: readonly string[];
  /** What no path may show, such as a signal to a task that nobody wants stopped. */
  readonly never?: readonly string[];
  /** For the tests, and for `npm run model`. */
  readonly bounds: Bounds;
  readonly deepBounds: Bounds;
}

export type Invariant =
  | "no resource is lent twice"
  | "one leader per epoch"
  | "nobody goes back to an older leader"
  | "an attempt starts at most once"
  | "one true outcome per task"
  | "one copy works"
  | "a gang's checkpoint is consistent"
  | "what was answered stays true"
  | "nothing happens without cause"
  | "nothing is held once all is quiet"
  | "all work can finish"
  | "no actor fails";

export class Violation extends Error {
  readonly invariant: Invariant;

  constructor(invariant: Invariant, message: string) {
    super(message);
    this.invariant = invariant;
  }
}

/** Like `2: bus, crashes (1)`, where `bus` stands for drops, duplicates and delays. */
export function describeBounds(bounds: Bounds): string {
  const kinds = FAULTS.filter((kind) => bounds[kind]).map((kind) =>
    bounds[kind] < bounds.total ? `${kind} (${bounds[kind]})` : kind,
  );
  const list = kinds
    .join(", ")
    .replace("drops, duplicates, delays,", "bus,")
    .replace(/^drops, duplicates, delays$/, "bus");
  return kinds.length === 0
    ? "none"
    : `${bounds.total}: ${list.replace("fullDisks", "full disks")}`;
}
