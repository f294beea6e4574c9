import { formatResourceList, parseDuration } from "../../job-file/units.ts";
import { describeModels } from "../../protocol/gpus.ts";
import { formatDuration } from "../../protocol/time.ts";
import type { Agent } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { inUse, namedInUse } from "../display/usage.ts";
import { size, stateStyle } from "../display/words.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

const AGENT_COLUMNS: readonly Column<Agent>[] = [
  { title: "NAME", cell: (agent) => agent.name, shrinks: true },
  { title: "STATE", cell: (agent) => agent.state, style: stateStyle },
  { title: "CPUS", cell: (agent) => inUse(agent, "cpus") },
  { title: "HOST CPU", cell: ({ measured }) => measured && percent(measured.cpus), optional: true },
  { title: "MEM", cell: (agent) => inUse(agent, "mem") },
  { title: "HOST MEM", cell: ({ measured }) => measured && percent(measured.mem), optional: true },
  {
    title: "HOST NET",
    cell: ({ measured }) => measured && `${size(measured.networkBytesPerSecond)}/s`,
    optional: true,
  },
  { title: "GPUS", cell: (agent) => inUse(agent, "gpus"), optional: true },
  {
    title: "GPU TYPES",
    cell: ({ gpus = [] }) => describeModels(gpus),
    shrinks: true,
    optional: true,
  },
  { title: "RESOURCES", cell: namedInUse, shrinks: true, optional: true },
  { title: "ATTRIBUTES", cell: attributesOf, shrinks: true, optional: true },
  { title: "LANES", cell: lanesOf, shrinks: true, optional: true },
  { title: "ISOLATION", cell: (agent) => agent.isolation },
  { title: "IF CUT OFF", cell: (agent) => agent.ifCutOff ?? null, optional: true },
  { title: "IMAGES", cell: (agent) => agent.images.join(","), shrinks: true, optional: true },
  { title: "REASON", cell: reasonsOf, shrinks: true, optional: true },
];

function reasonsOf({ reason, gpus = [] }: Agent): string {
  const withdrawn = gpus.map(({ problem }, at) => problem && `GPU ${at} is withdrawn: ${problem}`);
  return [reason, ...withdrawn].filter(Boolean).join("; ");
}

function percent(part: number): string {
  return `${Math.round(part * 100)}%`;
}

function attributesOf({ attributes: { name: _, ...others } }: Agent): string {
  return Object.entries(others)
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
}

function lanesOf({ lanes }: Agent): string {
  return lanes
    .map((lane) => `${formatResourceList(lane.resources)}:${formatDuration(lane.maxDurationMs)}`)
    .join(" ");
}

export async function listAgents(_: string[], flags: CommonFlags): Promise<void> {
  const agents = (await connect(flags)).listAgents();
  const none = "no agents; start one with `allot agent start`";
  await printList(agents, AGENT_COLUMNS, { json: flags.json, none });
}

function report(agent: Agent, { json }: CommonFlags): Promise<void> {
  const { name, state, waitsFor = [] } = agent;
  const waits = waitsFor.map(
    (one) => `it waits for ${one}, which has a volume there, and stays until a --deadline`,
  );
  return json ? printJson(agent) : printLines(`agent ${name} is ${state}`, ...waits);
}

export async function drainAgent(
  [name = ""]: string[],
  flags: CommonFlags & { deadline?: string },
): Promise<void> {
  readFlag("--deadline", flags.deadline, parseDuration);
  await report(await (await connect(flags)).drainAgent(name, flags.deadline), flags);
}

export async function resumeAgent([name = ""]: string[], flags: CommonFlags): Promise<void> {
  await report(await (await connect(flags)).resumeAgent(name), flags);
}

export async function removeAgent([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const removed = await (await connect(flags)).removeAgent(name);
  await (flags.json ? printJson(removed) : printLines(`agent ${removed.name} is removed`));
}
