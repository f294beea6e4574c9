/** What the apps framework asks of the batch framework and of monitors, and their answers. */
import { setCount } from "../../actors/framework/actions.ts";
import { setTimer } from "../../actors/timers.ts";
import type { Turn } from "../../actors/turn.ts";
import { type Address, address, BATCH } from "../../protocol/address.ts";
import type { Observation } from "../../protocol/applications.ts";
import { APPS_ID, type AppsResults } from "../../protocol/assignments.ts";
import { append, ensure } from "../../protocol/collections.ts";
import type { Request } from "../../protocol/requests.ts";
import { infer, observe, type Sample, supersedes } from "../batch/applications/inference.ts";
import { type Application, changed, jobOf } from "./application.ts";
import { reassign } from "./converge.ts";
import { reportOf } from "./reports.ts";
import { takeOn } from "./retries.ts";
import type { Scheduler, Work } from "./scheduler.ts";

/** The batch framework answers a watch as soon as there is news. It is repeated for failovers. */
const REPEAT_MS = 1000;
const OBSERVE_MS = 2000;

function send(turn: Turn, to: Address, id: string, request: Request): void {
  turn.effects.push({ type: "send", to, frame: { type: "request", id, request } });
}

export function watch(turn: Turn, scheduler: Scheduler): void {
  if (turn.nowMs < scheduler.watchAtMs) return;
  const { since } = scheduler.ledger;
  scheduler.watchAtMs = turn.nowMs + REPEAT_MS;
  send(turn, BATCH, `${since}`, { type: "watchApps", since });
}

/** One report is on its way at a time, so that a burst of changes costs two. */
export function report(work: Work): void {
  const { turn, app } = work;
  if (app.reporting === null ? !app.hasNews : turn.nowMs < app.reporting.untilMs) return;
  const report = reportOf(work);
  const id = `${report.job} ${report.term} ${report.serial}`;
  const ended = report.endedBefore + report.ended.length;
  app.hasNews = false;
  app.reporting = { id, ended, untilMs: turn.nowMs + REPEAT_MS };
  send(turn, BATCH, id, { type: "reportApp", report });
}

export function hearFromBatch(scheduler: Scheduler, id: string, result: unknown): void {
  if (id.includes(" ")) takeReceipt(scheduler, id, result as AppsResults["reportApp"]);
  else takeAssignments(scheduler, result as AppsResults["watchApps"]);
}

function takeAssignments(scheduler: Scheduler, assignments: AppsResults["watchApps"]): void {
  const { ledger } = scheduler;
  for (const assignment of assignments) {
    if (assignment.revision <= ledger.since) continue;
    const app = ensure(ledger.apps, assignment.job, () => takeOn(assignment));
    reassign(app, assignment);
    changed(app, "progress");
    scheduler.touched.add(app);
    ledger.since = assignment.revision;
    scheduler.records.push({ type: "since", since: ledger.since });
    scheduler.watchAtMs = -Infinity;
  }
}

function takeReceipt(scheduler: Scheduler, id: string, receipt: AppsResults["reportApp"]): void {
  const app = scheduler.ledger.apps.get(jobOf(id));
  if (app === undefined) return;
  const { progress, reporting, assignment } = app;
  scheduler.touched.add(app);
  if (receipt.hasEnded && receipt.revision >= assignment.revision) {
    const isIdle = [...app.instances.values()].every(({ slot }) => slot === null);
    if (isIdle) return forget(scheduler, app);
    if (!assignment.isCancelled) reassign(app, { ...assignment, isCancelled: true });
  } else if (!progress.isTaken) {
    progress.isTaken = true;
    changed(app, "progress");
  }
  if (reporting?.id !== id) return;
  app.reporting = null;
  if (reporting.ended <= progress.endedBefore) return;
  progress.ended = progress.ended.slice(reporting.ended - progress.endedBefore);
  progress.endedBefore = reporting.ended;
  app.unstored.add("progress");
}

function forget(scheduler: Scheduler, app: Application): void {
  const { job } = app.assignment;
  scheduler.ledger.apps.delete(job);
  scheduler.observations.delete(job);
  scheduler.touched.delete(app);
  setTimer(scheduler.timers, app, Infinity);
  setCount(scheduler.driver, `${job}`, 0);
  scheduler.records.push({ type: "forgotten", job });
}

export function hearFromMonitor(scheduler: Scheduler, id: string, result: unknown): void {
  const round = scheduler.observations.get(jobOf(id));
  if (round === undefined || !Array.isArray(result)) return;
  for (const observation of result as Observation[]) round.set(observation.task, observation);
}

/** For `auto`: judges what the monitors have answered since the last round, and asks again. */
export function sampleTraffic({ turn, scheduler, app }: Work): void {
  const { job, type } = app.assignment;
  const running = [...app.instances.values()].flatMap(({ attempt, slot, component }) =>
    type === "auto" && attempt && slot ? [{ task: attempt, component, ...slot }] : [],
  );
  const isDue = app.observeAtMs === Infinity ? running.length > 0 : turn.nowMs >= app.observeAtMs;
  if (!isDue) return;
  app.observeAtMs = running.length > 0 ? turn.nowMs + OBSERVE_MS : Infinity;
  const answers = scheduler.observations.get(job);
  const samples: Sample[] = [];
  const listeners = new Map<number, string>();
  const byAgent = new Map<string, string[]>();
  for (const { task, component, host, ports, agentId } of running) {
    const connections = answers?.get(task)?.connections;
    if (connections !== undefined) samples.push({ task, component, host, connections });
    for (const port of Object.values(ports)) listeners.set(port, component);
    append(byAgent, agentId, task);
  }
  const live = new Set(running.map(({ task }) => task));
  for (const task of app.traffic.tasks.keys()) if (!live.has(task)) app.traffic.tasks.delete(task);
  observe(app.traffic, samples, listeners, turn.nowMs);
  const inferred = infer(app.traffic);
  if (supersedes(inferred, app.progress.inferred)) {
    app.progress.inferred = inferred;
    changed(app, "progress");
  }
  scheduler.observations.set(job, new Map());
  for (const [agent, tasks] of byAgent) {
    const id = `${job} ${agent} ${turn.nowMs}`;
    send(turn, address("monitor", agent), id, { type: "observe", framework: APPS_ID, tasks });
  }
}
