/** Joins a job's own obstacles with the master's, for `why` and `plan`. */

import type { Advice, Plan, Why } from "../../api/wire.ts";
import { planPlacements } from "../../frameworks/batch/applications/placement.ts";
import { BATCH_ID } from "../../protocol/address.ts";
import type { Demand } from "../../protocol/demand.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import type { Explanation, Reason, Waiting } from "../../protocol/views.ts";
import { HttpError } from "../http/errors.ts";
import { adviceOf } from "./advice.ts";
import type { Cluster } from "./cluster.ts";

const STARTING: Reason = { code: "starting", message: "nothing is in its way: it is starting" };

/** A job can be stored while no master leads, so its client must soon hear that none does. */
const CHECK_TIMEOUT_MS = 250;

export async function planJob(
  cluster: Cluster,
  user: string,
  spec: JobSpec,
  advises: boolean,
): Promise<Plan> {
  const waiting = await cluster.batch({ type: "planJob", user, spec });
  return explain(cluster, waiting, spec.components.length, advises);
}

/** Refuses a job unless it is soon known that some agent could run it. */
export async function checkPossible(cluster: Cluster, user: string, spec: JobSpec): Promise<void> {
  const { impossible, reasons } = await new Promise<Plan>((resolve, reject) => {
    const giveUp = () => reject(new HttpError("conflict", "the job could not be checked in time"));
    const timer = setTimeout(giveUp, CHECK_TIMEOUT_MS);
    planJob(cluster, user, spec, false)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
  if (!impossible) return;
  const why = reasons.map(({ message }) => message).join("; ");
  throw new HttpError("conflict", `the job cannot start on the cluster as it is: ${why}`);
}

export async function whyJob(
  cluster: Cluster,
  user: string,
  id: string,
  advises: boolean,
): Promise<Why> {
  const shown = cluster.batch({ type: "showJob", user, job: id });
  // A name could come to mean another job between two questions.
  const known = /^\d+$/.test(id) ? id : (await shown).id;
  const [job, waiting] = await Promise.all([
    shown,
    cluster.batch({ type: "whyJob", user, job: known }),
  ]);
  const plan = await explain(cluster, waiting, job.components.length, advises);
  const { reasons, expectedStartAt, impossible, inTheWay, advice } = plan;
  if (job.state === "pending" && reasons.length === 0) reasons.push(STARTING);
  const others = inTheWay?.filter((other) => other !== job.id);
  return { reasons, expectedStartAt, impossible, ...(advises && { inTheWay: others, advice }) };
}

/** A master that is too old to be asked about the demands has not been told of them either. */
async function askMaster(
  cluster: Cluster,
  framework: string,
  demands: Demand[],
  advises = false,
): Promise<Explanation[]> {
  try {
    return await cluster.master({ type: "explain", framework, demands, advises });
  } catch (error) {
    if (!(error instanceof HttpError) || error.code !== "conflict") throw error;
    if (demands.length > 1) {
      return (await Promise.all(demands.map((one) => askMaster(cluster, framework, [one])))).flat();
    }
    const reasons = [{ code: "too-old", message: error.message }];
    return [{ reasons, impossible: true, placements: [], preempts: [], expectedStartInMs: null }];
  }
}

async function explain(
  cluster: Cluster,
  waiting: Waiting,
  components: number,
  advises: boolean,
): Promise<Plan> {
  const demands = waiting.demands.map(({ demand }) => demand);
  const framework = waiting.framework ?? BATCH_ID;
  const explanations =
    demands.length === 0 ? [] : await askMaster(cluster, framework, demands, advises);
  const reasons = [...waiting.reasons];
  const placements: Plan["placements"] = [];
  const advice: Advice[] = [];
  let startInMs = Infinity;
  for (const [at, { component, indices }] of waiting.demands.entries()) {
    const explanation = explanations[at];
    if (!explanation) throw new Error(`the master did not explain component ${component}`);
    const prefix = components > 1 && !waiting.layout ? `${component}: ` : "";
    for (const { code, message } of explanation.reasons) {
      reasons.push({ code, message: prefix + message });
    }
    for (const one of (explanation.changes ?? []).map(adviceOf)) {
      advice.push({ ...one, message: prefix + one.message });
    }
    if (waiting.layout) {
      const planned = planPlacements(waiting.layout, explanation.choices ?? []);
      placements.push(...planned.placements);
      reasons.push(...planned.reasons);
    }
    for (const [rank, agent] of explanation.placements.entries()) {
      const index = indices[rank];
      if (index !== undefined) placements.push({ component, index, agent });
    }
    startInMs = Math.min(startInMs, explanation.expectedStartInMs ?? Infinity);
  }
  const startsNow = placements.length > 0;
  if (startsNow) startInMs = 0;
  return {
    startsNow,
    placements,
    preempts: [...new Set(explanations.flatMap(({ preempts }) => preempts))],
    reasons,
    expectedStartAt: startInMs === Infinity ? null : new Date(Date.now() + startInMs).toISOString(),
    impossible: explanations.some(({ impossible }) => impossible),
    ...(advises && { inTheWay: explanations.flatMap(({ inTheWay = [] }) => inTheWay), advice }),
  };
}
