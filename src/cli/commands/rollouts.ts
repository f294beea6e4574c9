/** `job update FILE`, `job rollback` and `job restart`. */
import type { Api } from "../../client/api.ts";
import { parseIndices } from "../../job-file/array.ts";
import { InputError } from "../../job-file/errors.ts";
import { MAX_APP_INSTANCES } from "../../protocol/applications.ts";
import type { UpdatePlan } from "../../protocol/rollouts.ts";
import type { Job } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { describeRollout } from "../display/rollouts.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { plural } from "../display/words.ts";
import { EXIT } from "../exit.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

export type RolloutFlags = CommonFlags & { wait?: true };

export async function printPlan(plan: UpdatePlan, flags: CommonFlags): Promise<number> {
  const lines = plan.components.map(describeChange);
  if (lines.length === 0) lines.push("nothing would restart");
  await (flags.json ? printJson(plan) : printLines(...lines, ...keptLine(plan.kept, "would keep")));
  return EXIT.done;
}

function describeChange({ name, action, changes, from, to, inPlace }: UpdatePlan["components"][0]) {
  const why = `as ${changes.join(", ")} changed`;
  const scaled = from === to ? "" : `, and go from ${from} to ${plural(to, "instance")}`;
  switch (action) {
    case "add":
      return `${name}: would be added, with ${plural(to, "instance")}`;
    case "remove":
      return `${name}: would be stopped and removed`;
    case "scale":
      return `${name}: would go from ${from} to ${plural(to, "instance")}`;
    case "run-again":
      return `${name}: would run again, ${why}${scaled}`;
    case "restart":
      return `${name}: would restart ${inPlace ? "in place" : "at new addresses"}, ${why}${scaled}`;
  }
}

function keptLine(kept: readonly string[], verb: string): string[] {
  if (kept.length === 0) return [];
  const remedy = "to change it, give it a value under env in the file";
  return [`${verb} the old ${kept.join(" and ")} where nothing else differs; ${remedy}`];
}

/** Says what has begun and, with `--wait`, how it ended. */
export async function followRollout(
  api: Api,
  begun: Job,
  line: string,
  flags: RolloutFlags,
): Promise<number> {
  const kept = begun.rollout?.kind === "update" ? keptLine(begun.rollout.kept, "kept") : [];
  if (flags.json) kept.forEach((one) => void notice(one));
  else await printLines(line, ...kept);
  const job = flags.wait ? await api.services.waitForRollout(begun) : begun;
  if (flags.json) await printJson(job);
  if (!flags.wait) return EXIT.done;
  const { rollout } = job;
  if (rollout === undefined) {
    notice(`the cluster is too old to say when job ${job.id} has rolled`);
  } else if (rollout.number !== begun.rollout?.number) {
    notice(`job ${job.id}: a later ${rollout.kind} has taken its place`);
  } else if (rollout.state !== "done") {
    notice(`job ${job.id}: ${describeRollout(job)}`);
  } else {
    if (!flags.json) await printLines(`job ${job.id}: ${describeRollout(job)}`);
    return EXIT.done;
  }
  return EXIT.failed;
}

export async function rollBackJob([id = ""]: string[], flags: RolloutFlags): Promise<number> {
  const api = await connect(flags);
  const job = await api.services.rollBack(id);
  return followRollout(
    api,
    job,
    `job ${job.id} has begun to roll back to version ${job.version}`,
    flags,
  );
}

export async function restartJob(
  [id = ""]: string[],
  flags: RolloutFlags & { component?: string; task?: string[] },
): Promise<number> {
  const tasks = readFlag("--task", flags.task?.join(","), listInstances);
  const api = await connect(flags);
  const job = await api.services.restart(id, { component: flags.component, tasks });
  return followRollout(
    api,
    job,
    `job ${job.id} has begun to restart, an instance at a time`,
    flags,
  );
}

function listInstances(text: string): number[] {
  return parseIndices(text).flatMap(([first, last, step]) => {
    if (last >= MAX_APP_INSTANCES) throw new InputError(`no application has an instance ${last}`);
    return Array.from({ length: (last - first) / step + 1 }, (_, at) => first + at * step);
  });
}
