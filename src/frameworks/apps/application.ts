/** An application as the apps framework keeps it. */
import type { Inference, Part, Rule } from "../../protocol/applications.ts";
import type { AppAttempt, AppComponent, Assignment } from "../../protocol/assignments.ts";
import type { ComponentSpec } from "../../protocol/job-spec.ts";
import type { Update } from "../../protocol/slot.ts";
import { type InstanceState, instanceChart } from "../../statecharts/instance.ts";
import { createTraffic, type Traffic } from "../batch/applications/inference.ts";

export interface Seat {
  readonly id: string;
  readonly agent: string;
  readonly agentId: string;
  readonly host: string;
  readonly ports: Readonly<Record<string, number>>;
  /** Shared by the slots of one accept. */
  readonly placement: number;
  /** The version of the component that it was made for. */
  readonly version: number;
  /** A task was heard to run in it. */
  readonly isProven: boolean;
  /** It was ready here once, so its callers have this address. */
  readonly isPublished: boolean;
}

/** The latest attempt that started. */
export interface Run extends Omit<Update, "task"> {
  readonly agent: string;
}

export type Fate = "succeeded" | "failed" | "lost" | "cancelled";

/** Its nested values are replaced and never changed, so a shallow copy can be stored. */
export interface Instance {
  state: InstanceState;
  deadlineMs: number;
  readonly component: string;
  readonly index: number;
  version: number;
  slot: Seat | null;
  /** The id of the attempt that was launched and has no outcome yet. */
  attempt: string | null;
  run: Run | null;
  attempts: number;
  /** Those that spend a retry. */
  failures: number;
  /** Failures in a row, for the back-off. */
  streak: number;
  preemptions: number;
  /** How it has ended, and the reason if that is not its last attempt's. */
  fate: Fate | null;
  reason: string | null;
  /** Its callers do not start until it has been ready once. */
  isAwaited: boolean;
  /** An update has reached it, and goes no further until it has proved itself. */
  isOnTrial: boolean;
}

/** What is stored of an application, besides its assignment and instances. */
export interface Progress {
  /** Numbers its attempts, slots and placements. */
  nextId: number;
  startedAt: number | null;
  /** The batch framework knows that it is here, and will wait for its outcome. */
  isTaken: boolean;
  inferred: Inference | null;
  /** It has acted on the retries up to this one. */
  retriedRevision: number;
  /** Attempts of which the batch framework may not know, and how many came before them. */
  ended: readonly AppAttempt[];
  endedBefore: number;
}

export interface Application {
  assignment: Assignment;
  /** Earlier versions of components, kept while an instance or a slot is of that version. */
  former: readonly AppComponent[];
  progress: Progress;
  /** By `nameOf`. */
  readonly instances: Map<string, Instance>;

  /** From here on, what is not stored. */
  readonly unstored: Set<Instance | "assignment" | "progress">;
  /** Components that an update has removed, and that instances which it has yet to reach call. */
  stillCalled: ReadonlySet<string>;
  /** It has no demand until then. */
  askAtMs: number;
  /** Until then, it asks in units of its largest instance. */
  coarseUntilMs: number;
  /** Slots that were refused since a task last ran, each making the next pause longer. */
  refusals: number;
  /** What found no room among the last offers. */
  misfit: Part | null;
  /** The addresses that each attempt was last given, as JSON. */
  readonly told: Map<string, string>;
  /** Whether the batch framework lacks news, and the report that it has yet to answer. */
  hasNews: boolean;
  reporting: { readonly id: string; readonly ended: number; readonly untilMs: number } | null;
  readonly traffic: Traffic;
  observeAtMs: number;
}

export function createApplication(assignment: Assignment): Application {
  return {
    assignment,
    former: [],
    progress: {
      nextId: 1,
      startedAt: null,
      isTaken: false,
      inferred: assignment.verdict,
      retriedRevision: 0,
      ended: [],
      endedBefore: 0,
    },
    instances: new Map(),
    unstored: new Set(),
    stillCalled: new Set(),
    askAtMs: -Infinity,
    coarseUntilMs: -Infinity,
    refusals: 0,
    misfit: null,
    told: new Map(),
    hasNews: true,
    reporting: null,
    traffic: createTraffic(),
    observeAtMs: Infinity,
  };
}

export function createInstance({ spec, version }: AppComponent, index: number): Instance {
  return {
    state: instanceChart.initial,
    deadlineMs: Infinity,
    component: spec.name,
    index,
    version,
    slot: null,
    attempt: null,
    run: null,
    attempts: 0,
    failures: 0,
    streak: 0,
    preemptions: 0,
    fate: null,
    reason: null,
    isAwaited: false,
    isOnTrial: false,
  };
}

export function nameOf({ component, index }: Pick<Instance, "component" | "index">): string {
  return `${component}[${index}]`;
}

export function changed(app: Application, what: Instance | "assignment" | "progress"): void {
  app.unstored.add(what);
  app.hasNews = true;
}

export function nextId(app: Application): number {
  changed(app, "progress");
  return app.progress.nextId++;
}

/** The ids of attempts, slots and demands all start with the job's. */
export function jobOf(id: string): number {
  return Number.parseInt(id, 10);
}

export function wanted({ assignment }: Application, component: string): AppComponent | undefined {
  return assignment.components.find(({ spec }) => spec.name === component);
}

export function specOf(
  app: Application,
  { component, version }: Pick<Instance, "component" | "version">,
): ComponentSpec {
  const isIt = (one: AppComponent): boolean =>
    one.version === version && one.spec.name === component;
  return ((app.assignment.components.find(isIt) ?? app.former.find(isIt)) as AppComponent).spec;
}

export function isWanted(app: Application, { component, index }: Instance): boolean {
  return index < (wanted(app, component)?.count ?? 0) || app.stillCalled.has(component);
}

/** By component, in the order of the file, and each component's by index. */
export function groupsOf({ assignment, instances }: Application): Map<string, Instance[]> {
  const groups = new Map<string, Instance[]>(
    assignment.components.map(({ spec }) => [spec.name, []]),
  );
  for (const instance of instances.values()) {
    if (!groups.has(instance.component)) groups.set(instance.component, []);
    groups.get(instance.component)?.push(instance);
  }
  for (const group of groups.values()) group.sort((a, b) => a.index - b.index);
  return groups;
}

/** Until `auto` has a verdict, it spreads. */
export function ruleOf({ type }: Pick<Assignment, "type">, inferred: Inference | null): Rule {
  return type === "auto" ? (inferred?.type ?? "big-data") : type;
}
