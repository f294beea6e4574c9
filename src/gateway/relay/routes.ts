/** Spawned frameworks: each copy of a scheduler is a batch job that is retried without end. */
import * as z from "zod";
import { hasEnded } from "../../api/wire.ts";
import { ownerOf } from "../../frameworks/library/ids.ts";
import { quote } from "../../job-file/errors.ts";
import { parseJob } from "../../job-file/job.ts";
import { taskCount } from "../../protocol/job-spec.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { Caller } from "../access/auth.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";
import { identityFor } from "./identity.ts";

const ENDLESS = 2 ** 31 - 1;
/** A scheduler that still ran would register again. Less than a client waits for an answer. */
const END_PATIENCE_MS = 5000;

/** How the jobs of a framework are found again. */
function jobNameOf(framework: string): string {
  return `framework:${framework}`;
}

export const FRAMEWORK_ROUTES = [
  json({
    id: "spawnFramework",
    method: "POST",
    path: "/v1/frameworks",
    summary: "Run a scheduler as a job of one task, which may attach as the framework USER/NAME.",
    access: "user",
    query: z.strictObject({ name: z.string() }),
    body: "job-file",
    takesKey: true,
    result: "Spawned",
    async answer({ cluster, caller, key, query, body }) {
      const { framework, user } = identityFor({ ...caller, admin: false }, query.name);
      const job = parseJob(body);
      const [component, other] = job.components;
      if (!component || other || job.type || taskCount(component) !== 1) {
        throw new HttpError("invalid", "a scheduler must be a job of one task, with no type");
      }
      const components = [{ ...component, framework, retries: ENDLESS }];
      const spec = { ...job, name: jobNameOf(framework), components };
      const { id } = await cluster.batch({ type: "submit", user, key, spec });
      return { id: framework, job: id };
    },
  }),
  json({
    id: "stopFramework",
    method: "DELETE",
    path: "/v1/frameworks/{name}",
    summary: "Stop a user's framework, by its name or id: its spawned schedulers and its tasks.",
    access: "user",
    audited: true,
    result: "FrameworkId",
    async answer({ cluster, caller, target }) {
      const { id, isRegistered } = await findFramework(cluster, caller, target);
      const jobs = await jobsOf(cluster, id);
      if (!isRegistered && jobs.length === 0) {
        const advice = "see `allot framework list`";
        throw new HttpError("not-found", `no framework is named ${quote(target)}: ${advice}`);
      }
      const { user } = caller;
      await Promise.all(jobs.map((job) => end(cluster, user, job)));
      await cluster.master({ type: "removeFramework", id }).catch((error) => {
        if (!(error instanceof HttpError && error.code === "not-found")) throw error;
      });
      return { id };
    },
  }),
];

/** The caller's own by id; else any that the caller may act on, by its id or its name. */
export async function findFramework(cluster: Cluster, caller: Caller, target: string) {
  const all = await cluster.master({ type: "listFrameworks" });
  const { framework: own } = identityFor(caller, target);
  if (all.some(({ id }) => id === own)) return { id: own, isRegistered: true };
  const named = all
    .filter(({ id, name }) => id === target || name === target)
    .map(({ id }) => id)
    .filter((id) => caller.admin || ownerOf(id) === caller.user);
  if (named.length <= 1) return { id: named[0] ?? own, isRegistered: named.length === 1 };
  const ids = named.slice(0, 10).join(", ");
  throw new HttpError("conflict", `several frameworks have that name; give one of the ids ${ids}`);
}

async function jobsOf(cluster: Cluster, framework: string): Promise<string[]> {
  const found = new Set<string>();
  const ofUser = ownerOf(framework);
  // Twice through `pending`, as a job that is being restarted goes back to it.
  for (const state of ofUser === undefined ? [] : (["pending", "running", "pending"] as const)) {
    let before: string | undefined;
    do {
      const jobs = await cluster.batch({
        type: "listJobs",
        ofUser,
        state,
        before,
        limit: MAX_PAGE,
      });
      for (const { id, name } of jobs) if (name === jobNameOf(framework)) found.add(id);
      before = jobs[MAX_PAGE - 1]?.id;
    } while (before !== undefined);
  }
  return [...found];
}

async function end(cluster: Cluster, user: string, job: string): Promise<void> {
  await cluster.batch({ type: "cancelJob", user, job });
  const { state } = await cluster.batch({ type: "showJob", user, job, waitMs: END_PATIENCE_MS });
  if (!hasEnded(state)) throw new HttpError("unavailable", `its job ${job} has not ended yet`);
}
