/** Applications as users see them, from the apps framework's latest report. */
import { APPS_ID, type AppAttempt } from "../../protocol/assignments.ts";
import type { RequestOf } from "../../protocol/requests.ts";
import type * as view from "../../protocol/views.ts";
import { ruleOf } from "../apps/application.ts";
import { demandOf, firstLayout } from "../apps/demands.ts";
import { unstartedTask } from "../tasks.ts";
import { type App, assignmentOf, verdictFor } from "./applications.ts";
import type { Job } from "./state/job.ts";
import type { JobTable } from "./state/table.ts";

const NOT_TAKEN: view.Reason = {
  code: "no-framework",
  message: "the apps framework has not taken it yet: see `allot framework list`",
};

export function tasksOfApp({ reason }: Job, { report, components }: App): view.Task[] {
  if (report !== null) return report.tasks;
  const state = reason === null ? "pending" : "cancelled";
  return components.flatMap(({ spec, count }) =>
    Array.from({ length: count }, (_, index) => ({
      ...unstartedTask(spec.name, index),
      state,
      reason,
    })),
  );
}

export function typeOfApp(app: App): Pick<view.Job, "type" | "inferred"> {
  const inferred = app.type === "auto" ? (app.report?.inferred ?? app.verdict) : null;
  return { type: ruleOf(app, inferred), ...(inferred && { inferred }) };
}

export function listAppTasks(job: Job, app: App, request: RequestOf<"listTasks">): view.TaskPage {
  const { cursor = 0, limit } = request;
  const tasks = tasksOfApp(job, app).filter((task) =>
    (["state", "component", "index"] as const).every(
      (key) => (request[key] ?? task[key]) === task[key],
    ),
  );
  const end = cursor + limit;
  const entries = new Map(app.components.map(({ spec }) => [spec.name, spec.entries]));
  const page = tasks
    .slice(cursor, end)
    .map((task) => ({ ...task, entry: entries.get(task.component)?.[task.index] ?? null }));
  return { tasks: page, cursor: end < tasks.length ? end : null };
}

export function listAppAttempts(
  { report, ended: all, endedBefore }: App,
  request: { readonly cursor: number; readonly limit: number },
): Omit<view.AttemptPage, "job"> {
  const from = Math.max(0, request.cursor - endedBefore);
  const ended = all.slice(from, from + request.limit);
  const running = (report?.running ?? []).slice(0, request.limit);
  let version = 0;
  for (const { id } of running) {
    version = (Math.imul(version, 1_000_003) + Number(id.slice(id.indexOf(".") + 1))) >>> 0;
  }
  const cursor = endedBefore + from + ended.length;
  const more = from + ended.length < all.length;
  const shown = ({ stint: _, ...attempt }: AppAttempt): view.Attempt => attempt;
  const kept = ended.filter(
    ({ stdoutBytes, stderrBytes }) => stdoutBytes !== 0 || stderrBytes !== 0,
  );
  return {
    framework: APPS_ID,
    ended: kept.map(shown),
    cursor,
    more,
    running: running.map(shown),
    version,
  };
}

/** Of one that waits for no other job. One that is only planned has no revision. */
export function describeAppWait(table: JobTable, job: Job, app: App, wallMs: number): view.Waiting {
  let { unplaced = null, reasons = app.revision === 0 ? [] : [NOT_TAKEN] } = app.report ?? {};
  if (app.revision === 0) {
    const assignment = { ...assignmentOf(job, app), verdict: verdictFor(table, app) };
    const layout = firstLayout(assignment);
    const asking = { wallMs, isCoarse: false, misfit: null };
    unplaced = { layout, demand: demandOf(assignment, layout, asking) };
  }
  if (unplaced === null) return { reasons, demands: [] };
  const { demand, layout } = unplaced;
  const demands = [{ component: "", demand: { ...demand }, indices: [] }];
  return { framework: APPS_ID, reasons, demands, layout };
}
