import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import { parseBegin } from "../../job-file/begin.ts";
import { formatResourceList, parseDuration } from "../../job-file/units.ts";
import { describeModels } from "../../protocol/gpus.ts";
import { formatDuration, isoTime } from "../../protocol/time.ts";
import type { Agent } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { inUse, namedInUse } from "../display/usage.ts";
import { localTime, size, stateStyle } from "../display/words.ts";
import { EXIT, exitCodeOf } from "../exit.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

const AGENT_COLUMNS: readonly Column<Agent>[] = [
  { title: "NAME", cell: (agent) => agent.name, shrinks: true },
  { title: "STATE", cell: (agent) => agent.state, style: stateStyle },
  {
    title: "DRAINS AT",
    cell: ({ drainAt }) => (drainAt ? localTime(drainAt) : null),
    optional: true,
  },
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
  { title: "VERSION", cell: (agent) => agent.version ?? null, shrinks: true, optional: true },
  {
    title: "EXECUTOR",
    cell: ({ version, executorVersion = null }) =>
      executorVersion === version ? null : executorVersion,
    shrinks: true,
    optional: true,
  },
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

function describe({ name, state, drainAt, waitsFor = [] }: Agent): string[] {
  const plan = drainAt === undefined ? "" : `, and will be drained at ${localTime(drainAt)}`;
  const waits = waitsFor.map(
    (one) => `it waits for ${one}, which has a volume there, and stays until a --deadline`,
  );
  return [`agent ${name} is ${state}${plan}`, ...waits];
}

/** An agent that is refused does not stop the others. With several names, the JSON is a list. */
async function changeEach(
  names: readonly string[],
  flags: CommonFlags,
  change: (api: Api, name: string) => Promise<Agent>,
): Promise<number> {
  const api = await connect(flags);
  const agents: Agent[] = [];
  let exitCode: number = EXIT.done;
  for (const name of new Set(names)) {
    try {
      agents.push(await change(api, name));
      if (!flags.json) await printLines(...describe(agents.at(-1) as Agent));
    } catch (error) {
      const isItsOwn =
        error instanceof AllotError && ["not-found", "conflict"].includes(error.code);
      if (!isItsOwn || names.length === 1) throw error;
      notice(error.message);
      exitCode = exitCodeOf(error);
    }
  }
  if (flags.json) await printJson(names.length === 1 ? agents[0] : agents);
  return exitCode;
}

export async function drainAgent(
  names: string[],
  flags: CommonFlags & { deadline?: string; at?: string },
): Promise<number> {
  readFlag("--deadline", flags.deadline, parseDuration);
  // Worked out once, so that all the agents have the same.
  const begin = readFlag("--at", flags.at, (text) => parseBegin(text));
  const at = begin && isoTime("at" in begin ? begin.at : Date.now() + begin.inMs);
  return changeEach(names, flags, (api, name) => api.drainAgent(name, flags.deadline, at));
}

export function resumeAgent(names: string[], flags: CommonFlags): Promise<number> {
  return changeEach(names, flags, (api, name) => api.resumeAgent(name));
}

export async function removeAgent([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const removed = await (await connect(flags)).removeAgent(name);
  await (flags.json ? printJson(removed) : printLines(`agent ${removed.name} is removed`));
}
