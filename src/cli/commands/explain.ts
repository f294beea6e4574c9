import type { Plan } from "../../api/wire.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { outcome, plural } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";
import { expectedStart } from "../following.ts";
import type { Invocation } from "../grammar/common.ts";

const MAX_AGENTS_SHOWN = 20;

const indented = (line: string): string => `  ${line}`;

export async function why([id = ""]: string[], flags: CommonFlags): Promise<void> {
  const api = await connect(flags);
  if (flags.json) return printJson(await api.why(id));
  const job = await api.showJob(id);
  const answer = await api.why(job.id);
  const reasons = [...answer.reasons.map(({ message }) => message), ...expectedStart(answer)];
  return printLines(outcome(job), ...reasons.map(indented));
}

export async function plan(
  operands: string[],
  flags: CommonFlags & Readonly<Record<string, unknown>>,
  invocation: Invocation,
): Promise<void> {
  const { readTypedJob } = await import("../typed-job.ts");
  const job = await readTypedJob(operands, flags, invocation);
  const answer = await (await connect(flags)).plan(job);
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
    lines.push(`${who} ${prospect}`, ...waiting.map(indented));
  }
  return printLines(...lines);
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
