import { type Plan, updateCommand, type Why } from "../../api/wire.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { outcome, plural } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";
import { expectedStart } from "../following.ts";
import type { Invocation } from "../grammar/common.ts";

const MAX_AGENTS_SHOWN = 20;
const MAX_JOBS_SHOWN = 10;

const indented = (line: string): string => `  ${line}`;

export async function why([id = ""]: string[], flags: CommonFlags): Promise<void> {
  const api = await connect(flags);
  if (flags.json) return printJson(await api.why(id, { advises: true }));
  const job = await api.showJob(id);
  const answer = await api.why(job.id, { advises: true });
  const reasons = [...answer.reasons.map(({ message }) => message), ...expectedStart(answer)];
  // An update would change all of its components.
  const only = job.components.length === 1 ? job.id : undefined;
  return printLines(outcome(job), ...reasons.map(indented), ...adviceLines(answer, only));
}

export async function plan(
  operands: string[],
  flags: CommonFlags & Readonly<Record<string, unknown>>,
  invocation: Invocation,
): Promise<void> {
  const { readTypedJob } = await import("../typed-job.ts");
  const job = await readTypedJob(operands, flags, invocation);
  const answer = await (await connect(flags)).plan(job, { advises: true });
  if (flags.json) return printJson(answer);
  const { placements, preempts, impossible } = answer;
  const loans = answer.reasons.filter(({ code }) => code === "borrows");
  const reasons = answer.reasons.filter(({ code }) => code !== "preempting" && code !== "borrows");
  const isPreempting = answer.reasons.some(({ code }) => code === "preempting");
  const when = isPreempting ? "once others have made way" : "now";
  const lines: string[] = [];
  if (placements.length > 0) {
    lines.push(`${plural(placements.length, "task")} would start ${when}`, ...byAgent(answer));
  }
  lines.push(...loans.map(({ message }) => message));
  if (preempts.length > 0) lines.push(`it would preempt tasks of job ${preempts.join(", ")}`);
  if (reasons.length > 0 || placements.length === 0) {
    const who = placements.length > 0 ? "the rest" : "the job";
    const waiting = [...reasons.map(({ message }) => message), ...expectedStart(answer)];
    const prospect = impossible ? "could not run on the cluster as it is" : "would wait";
    lines.push(`${who} ${prospect}`, ...waiting.map(indented), ...adviceLines(answer));
  }
  return printLines(...lines);
}

/** With a job, each change comes with the command that makes it. */
function adviceLines({ inTheWay = [], advice = [] }: Why, job?: string): string[] {
  const more = inTheWay.length - MAX_JOBS_SHOWN;
  const jobs =
    inTheWay.slice(0, MAX_JOBS_SHOWN).join(", ") + (more > 0 ? `, and ${more} more in --json` : "");
  const changes = advice.map(({ message, change }) => {
    const command = job && updateCommand(job, change);
    return command ? `${message}: ${command}` : message;
  });
  const way = `in its way: ${inTheWay.length === 1 ? "job" : "jobs"} ${jobs}`;
  return [...(inTheWay.length > 0 ? [way] : []), ...changes].map(indented);
}

function byAgent({ placements }: Plan): string[] {
  const agents = new Map<string, Map<string, number>>();
  for (const { agent, component } of placements) {
    const counts = agents.get(agent) ?? new Map<string, number>();
    agents.set(agent, counts.set(component, (counts.get(component) ?? 0) + 1));
  }
  const isMixed = placements.some(({ component }) => component !== "main");
  const lines = [...agents].map(([agent, counts]) => {
    const parts = [...counts].map(([component, n]) => (isMixed ? `${n} ${component}` : n));
    return `${parts.join(", ")} on ${agent}`;
  });
  const hidden = lines.splice(MAX_AGENTS_SHOWN).length;
  if (hidden > 0) lines.push(`the others on ${plural(hidden, "more agent")}`);
  return lines.map(indented);
}
