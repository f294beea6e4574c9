import { readFileSync } from "node:fs";
import { printable } from "../../cli/display/streams.ts";
import { syntaxOf } from "../../job-file/sbatch/getopt.ts";
import { compareHosts, compressHosts, expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { complain, connect, Failure, HelpRequest, readCommandLine } from "../invocation.ts";
import type { Options } from "../listing.ts";
import { print } from "../text/output.ts";

export const usage = `Usage: scontrol [-o] [-d] COMMAND
Shows and changes jobs and nodes, as Slurm's scontrol does.
  show job [JOB] | node [NODES] | partition [NAME] | config | hostnames [LIST] | hostlist NAMES
  hold JOBS, release JOBS, requeue JOBS, requeuehold JOBS, ping
  update JobId=JOB TimeLimit= Nice= Priority= JobName= StartTime= ArrayTaskThrottle= MinMemoryNode=
         MinCPUsNode=
  update NodeName=NODES State=DRAIN|DOWN|RESUME Reason=TEXT`;

const SYNTAX = syntaxOf(`
  a,all M,clusters|cluster= d,details federation F,future h,help hide local o,oneliner Q,quiet
  sibling usage v,verbose V,version`);

/** Its name, the fewest letters that stand for it, and what it does. */
type Keyword<Operand> = [
  name: string,
  least: number,
  run: (operand: Operand, options: Options) => Promise<number>,
];

function find<Operand>(
  keywords: readonly Keyword<Operand>[],
  typed: string,
): Keyword<Operand> | undefined {
  return keywords.find(
    ([name, least]) => typed.length >= least && name.startsWith(typed.toLowerCase()),
  );
}

async function say(...lines: string[]): Promise<number> {
  await print(lines);
  return 0;
}

// Scripts expand their host lists on every rank, so that loads nothing of the client.
const entities = () => import("../control/entities.ts");
const changes = () => import("../control/changes.ts");

const showing =
  (name: keyof Awaited<ReturnType<typeof entities>>): Keyword<string | undefined>[2] =>
  async (operand, options) =>
    (await entities())[name](await connect(), operand, options);

function hostsIn(list: string | undefined): string[] {
  if (list === undefined) throw new Failure("invalid encode argument");
  return expandHosts(list.startsWith("/") ? readFileSync(list, "utf8") : list).map(printable);
}

async function showHostnames(
  list = process.env.SLURM_JOB_NODELIST ?? process.env.SLURM_NODELIST,
): Promise<number> {
  if (list) await print(expandHosts(list).map(printable));
  else complain("scontrol: error: ", "host list is empty");
  return 0;
}

const ENTITIES: readonly Keyword<string | undefined>[] = [
  ["config", 1, showing("showConfig")],
  ["hostnames", 5, showHostnames],
  ["hostlist", 5, (list) => say(compressHosts(hostsIn(list)))],
  ["hostlistsorted", 9, (list) => say(compressHosts(hostsIn(list).sort(compareHosts)))],
  ["jobs", 1, showing("showJobs")],
  ["jobid", 1, showing("showJobs")],
  ["licenses", 2, () => say("No licenses configured in Slurm.")],
  ["nodes", 1, showing("showNodes")],
  ["nodename", 1, showing("showNodes")],
  ["partitions", 2, showing("showPartitions")],
  ["partitionname", 2, showing("showPartitions")],
  ["reservations", 1, () => say("No reservations in the system")],
];

function show([first = "", ...rest]: readonly string[], options: Options): Promise<number> {
  const [, entity = "", operand = rest.shift()] = /^([^=]*)(?:=(.*))?$/s.exec(first) ?? [];
  if (rest.length > 0) throw new Failure("too many arguments for keyword:show");
  const [, , run] = find(ENTITIES, entity) ?? [];
  if (run === undefined) throw new Failure(`invalid entity:${entity} for keyword:show `);
  return run(operand, options);
}

async function ping(): Promise<number> {
  const { url } = await (await connect()).status();
  return say(`Slurmctld(primary) at ${new URL(url).hostname} is UP`);
}

type Words = readonly string[];

const holding = (isOnHold: boolean) => async (words: Words) =>
  (await changes()).setHold(await connect(), words, isOnHold);
const requeuing = (holds: boolean) => async (words: Words) =>
  (await changes()).requeue(await connect(), words, holds);

const WITH_OPERANDS: readonly Keyword<Words>[] = [
  ["show", 3, show],
  ["hold", 4, holding(true)],
  ["uhold", 5, holding(true)],
  ["release", 3, holding(false)],
  ["requeue", 3, requeuing(false)],
  ["requeuehold", 8, requeuing(true)],
  ["update", 1, async (words) => (await changes()).update(await connect(), words)],
];

const ALONE: readonly Keyword<Words>[] = [
  ["ping", 3, ping],
  ["help", 2, () => Promise.reject(new HelpRequest("usage"))],
  ["version", 4, () => Promise.reject(new HelpRequest("version"))],
];

const UNSUPPORTED = `completing create delete listpids notify pidinfo reboot reconfigure resume
  setdebug shutdown suspend takeover token top wait_job write`.split(/\s+/);

export async function run(args: readonly string[]): Promise<number> {
  const { options, operands } = readCommandLine(args, SYNTAX);
  const [typed, ...words] = operands;
  if (typed === undefined) throw new Failure(usage);
  const keyword = find(WITH_OPERANDS, typed);
  if (keyword && words.length === 0) {
    const what = keyword[0] === "update" ? "update keyword" : `keyword:${typed}`;
    throw new Failure(`too few arguments for ${what}`);
  }
  const [, , act] = keyword ?? find(ALONE, typed) ?? [];
  if (act) return act(words, options);
  if (UNSUPPORTED.includes(typed.toLowerCase())) throw new Error(`${typed} is not supported`);
  throw new Failure(`invalid keyword: ${typed}`);
}
