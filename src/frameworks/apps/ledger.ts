/** What the apps framework stores. Each record replaces one part of it, and a snapshot lists them. */
import type { AppComponent, Assignment } from "../../protocol/assignments.ts";
import {
  type Application,
  createApplication,
  type Instance,
  nameOf,
  type Progress,
} from "./application.ts";

export const LEDGER_VERSION = 1;

export interface Ledger {
  /** The latest revision that it has had from the batch framework. */
  since: number;
  readonly apps: Map<number, Application>;
  /** Slots that were given up, and perhaps not heard to be: by id, with the time for each. */
  readonly released: Map<string, { readonly agent: string; readonly at: number }>;
}

export type LedgerRecord =
  | { readonly type: "since"; readonly since: number }
  | {
      readonly type: "assignment";
      readonly assignment: Assignment;
      readonly former: readonly AppComponent[];
    }
  | { readonly type: "progress"; readonly job: number; readonly progress: Progress }
  | { readonly type: "instance"; readonly job: number; readonly instance: Instance }
  | { readonly type: "retired"; readonly job: number; readonly name: string }
  | { readonly type: "forgotten"; readonly job: number }
  | {
      readonly type: "released";
      readonly slot: string;
      readonly agent: string;
      readonly at: number;
    };

export interface Stored {
  readonly version: number;
  readonly records: readonly LedgerRecord[];
}

export function recordsOf(app: Application, parts: Application["unstored"]): LedgerRecord[] {
  const { assignment, former, progress, instances } = app;
  const { job } = assignment;
  const records: LedgerRecord[] = [];
  if (parts.has("assignment")) records.push({ type: "assignment", assignment, former });
  if (parts.has("progress")) records.push({ type: "progress", job, progress: { ...progress } });
  for (const part of parts) {
    if (typeof part === "string") continue;
    const name = nameOf(part);
    const instance = instances.get(name);
    if (instance === undefined) records.push({ type: "retired", job, name });
    else records.push({ type: "instance", job, instance: { ...instance } });
  }
  return records;
}

export function snapshotLedger({ since, apps, released }: Ledger): Stored {
  const whole = (app: Application): LedgerRecord[] =>
    recordsOf(app, new Set(["assignment", "progress", ...app.instances.values()] as const));
  const records: LedgerRecord[] = [{ type: "since", since }, ...[...apps.values()].flatMap(whole)];
  for (const [slot, rest] of released) records.push({ type: "released", slot, ...rest });
  return { version: LEDGER_VERSION, records };
}

export function restoreLedger(snapshot: unknown, steps: readonly unknown[]): Ledger {
  const ledger: Ledger = { since: 0, apps: new Map(), released: new Map() };
  for (const stored of snapshot === null ? steps : [snapshot, ...steps]) {
    for (const record of (stored as Stored).records) replay(ledger, record);
  }
  return ledger;
}

function replay(ledger: Ledger, record: LedgerRecord): void {
  const { apps } = ledger;
  switch (record.type) {
    case "since":
      ledger.since = record.since;
      break;
    case "assignment": {
      const { assignment, former } = record;
      const app = apps.get(assignment.job) ?? createApplication(assignment);
      apps.set(assignment.job, Object.assign(app, { assignment, former }));
      break;
    }
    case "progress":
      (apps.get(record.job) as Application).progress = { ...record.progress };
      break;
    case "instance":
      apps.get(record.job)?.instances.set(nameOf(record.instance), { ...record.instance });
      break;
    case "retired":
      apps.get(record.job)?.instances.delete(record.name);
      break;
    case "forgotten":
      apps.delete(record.job);
      break;
    case "released":
      ledger.released.set(record.slot, { agent: record.agent, at: record.at });
      break;
  }
}
