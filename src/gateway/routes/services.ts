/** Applications' rollouts, and volumes. */
import * as z from "zod";
import { parseJob } from "../../job-file/job.ts";
import { address } from "../../protocol/address.ts";
import { MAX_APP_INSTANCES } from "../../protocol/applications.ts";
import { append } from "../../protocol/collections.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { Inherited } from "../../protocol/rollouts.ts";
import type { Agent } from "../../protocol/views.ts";
import type { Volume } from "../../protocol/volumes.ts";
import { ANSWER_TIMEOUT_MS, type Cluster } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { aboutJob, json, type RouteContext } from "../http/route.ts";

const fromShell = z.string().optional().describe("If the file took it from the submitter's shell");
const shellQuery = z.strictObject({
  PATH: fromShell,
  LANG: fromShell,
}) satisfies z.ZodType<Inherited>;
const userQuery = z.strictObject({ user: z.string().optional().describe("For an admin: whose") });

export const SERVICE_ROUTES = [
  json({
    id: "rollJob",
    method: "PUT",
    path: "/v1/jobs/{job}",
    summary: "Give an application a new job file. Changed components roll, an instance at a time.",
    access: "owner",
    audited: "always",
    query: shellQuery,
    body: "job-file",
    result: "Job",
    answer(context) {
      const { cluster, body, query: inherited } = context;
      return cluster.batch({
        type: "updateJob",
        ...aboutJob(context),
        spec: parseJob(body),
        inherited,
      });
    },
  }),
  json({
    id: "planRoll",
    method: "POST",
    path: "/v1/jobs/{job}/plan",
    summary: "What a new job file would restart in an application, and why. Changes nothing.",
    access: "owner",
    query: shellQuery,
    body: "job-file",
    result: "UpdatePlan",
    answer(context) {
      const { cluster, body, query: inherited } = context;
      return cluster.batch({
        type: "planUpdate",
        ...aboutJob(context),
        spec: parseJob(body),
        inherited,
      });
    },
  }),
  json({
    id: "rollBackJob",
    method: "POST",
    path: "/v1/jobs/{job}/rollback",
    summary: "Take an application back to the version before the one in force.",
    access: "team",
    audited: "always",
    takesKey: true,
    result: "Job",
    answer: (context) =>
      context.cluster.batch({ type: "rollBackJob", ...aboutJob(context), key: context.key }),
  }),
  json({
    id: "restartJob",
    method: "POST",
    path: "/v1/jobs/{job}/restart",
    summary: "Restart an application's services an instance at a time: all, or those named.",
    access: "team",
    audited: "always",
    body: z.strictObject({
      component: z.string().optional(),
      tasks: z.array(z.int().nonnegative()).min(1).max(MAX_APP_INSTANCES).optional(),
    }),
    takesKey: true,
    result: "Job",
    answer(context) {
      const { cluster, key, body } = context;
      const choice = { component: body.component, indices: body.tasks };
      return cluster.batch({ type: "restartJob", ...aboutJob(context), key, ...choice });
    },
  }),
  json({
    id: "listVolumes",
    method: "GET",
    path: "/v1/volumes",
    summary: "The caller's volumes, in order of name.",
    access: "user",
    forJobs: false,
    query: userQuery,
    result: "Volumes",
    answer: (context) => context.cluster.batch({ type: "listVolumes", user: ownerOf(context) }),
  }),
  json({
    id: "removeVolume",
    method: "DELETE",
    path: "/v1/volumes/{name}",
    summary: "Delete a volume that no job has, with all that is in its folders.",
    access: "user",
    audited: true,
    query: userQuery,
    result: "Name",
    async answer(context) {
      const { cluster, target: name } = context;
      const user = ownerOf(context);
      const volume = (await cluster.batch({ type: "listVolumes", user })).find(
        (one) => one.name === name,
      );
      if (volume === undefined)
        throw new HttpError(
          "not-found",
          `${user} has no volume ${name}: see \`allot volume list\``,
        );
      if (volume.job !== null)
        throw new HttpError(
          "conflict",
          `job ${volume.job} has the volume ${name}, until it has ended`,
        );
      await deleteFolders(context, volume);
      return cluster.batch({ type: "forgetVolume", user, name });
    },
  }),
];

function ownerOf({ caller, query }: RouteContext<{ user?: string | undefined }, unknown>): string {
  const { user = caller.user } = query;
  if (user === caller.user || caller.admin) return user;
  throw new HttpError("forbidden", "only an admin may act on another user's volumes");
}

/** None is touched unless all can be. An agent that was removed has taken its folders with it. */
async function deleteFolders(
  { cluster, services, signal }: RouteContext<unknown, unknown>,
  { user, name, folders }: Volume,
): Promise<void> {
  const byAgent = new Map<string, number[]>();
  for (const { agent, index } of folders) append(byAgent, agent, index);
  const agents = await findAgents(cluster, new Set(byAgent.keys()));
  const away = agents.find(({ state }) => state === "unreachable" || state === "lost");
  if (away !== undefined) {
    const remedy = `wait for it, or have an admin run \`allot agent remove ${away.name}\``;
    throw new HttpError(
      "conflict",
      `agent ${away.name} has a folder of ${name}, and is ${away.state}: ${remedy}`,
    );
  }
  const deleteOn = async (agent: Agent): Promise<void> => {
    const request = {
      type: "removeVolume",
      user,
      name,
      indices: byAgent.get(agent.name) ?? [],
    } as const;
    const options = { timeoutMs: ANSWER_TIMEOUT_MS, signal };
    const answer = await services.requester.request(address("monitor", agent.id), request, options);
    if ("refusal" in answer)
      throw new HttpError("conflict", `agent ${agent.name}: ${answer.refusal.message}`);
  };
  await Promise.all(agents.map(deleteOn));
}

async function findAgents(cluster: Cluster, names: ReadonlySet<string>): Promise<Agent[]> {
  const found: Agent[] = [];
  for (let after: string | undefined; ; ) {
    const page = await cluster.master({ type: "listAgents", after, limit: MAX_PAGE });
    found.push(...page.filter(({ name }) => names.has(name)));
    after = page[MAX_PAGE - 1]?.name;
    if (after === undefined || found.length === names.size) return found;
  }
}
