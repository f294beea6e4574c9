import { existsSync } from "node:fs";
import type { Plan } from "../../api/wire.ts";
import { slurmJob } from "../../cli/slurm-job.ts";
import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import { newKey } from "../../client/keys.ts";
import { InputError } from "../../job-file/errors.ts";
import { type JobFile, parseJob } from "../../job-file/job.ts";
import { compareHosts, compressHosts } from "../../job-file/sbatch/hostlist.ts";
import type { Directives } from "../../job-file/sbatch/table.ts";
import { readBytes } from "../../job-file/text.ts";
import { WHOLE_CLUSTER } from "../../protocol/attributes.ts";
import { countIndices } from "../../protocol/indices.ts";
import { toQuantities } from "../../protocol/resources.ts";
import { clusterNamed } from "../cluster.ts";
import { complain, connect, Failure } from "../invocation.ts";
import { readJobOptions } from "../job-options.ts";
import { scriptExitOf } from "../jobs/facts.ts";
import { EVER, findRecords } from "../jobs/find.ts";
import { wallMsOf } from "../jobs/records.ts";
import { NO_SUCH_NODES } from "../jobs/refusals.ts";
import { print } from "../text/output.ts";
import { timestamp } from "../text/values.ts";

export const usage = `Usage: sbatch [OPTIONS] [SCRIPT [ARG...]]
Submits a script, from a file or stdin, as Slurm's sbatch does. Its #SBATCH lines take the same options.
  Size:    -N NODES, -n TASKS, -c CPUS, --mem MB, --gpus N, --gres LIST, -t MINUTES, -a INDICES
  Where:   -p PARTITION, -C FEATURES, -w NODES, -x NODES, --exclusive, -A ACCOUNT
  When:    -d DEPENDENCIES, -b TIME, -H (on hold)
  Job:     -J NAME, -o FILE, -e FILE, -D DIR, --export VARIABLES, --signal SIG@SECONDS
  sbatch:  --wrap COMMAND, --parsable, -W (wait for its end), --test-only, -Q (quiet)`;

const REFUSALS = [
  ["invalid partition specified", "Invalid partition name specified"],
  ["Invalid feature specification", "Invalid feature specification"],
  ["Invalid node name specified", "Invalid node name specified"],
] as const;

export async function run(args: readonly string[]): Promise<number> {
  const { directives: given, operands } = readJobOptions("sbatch", args);
  const script = await readScript(given, operands[0]);
  const api = await connect();
  const request = {
    command: "sbatch",
    directives: given,
    script,
    args: operands.slice(1),
  } as const;
  const { job, notices, directives } = await slurmJob(request, api).catch(refuse);
  const isQuiet = directives.has("quiet");
  for (const notice of isQuiet ? [] : notices) complain("sbatch: ", notice);
  if (directives.has("test-only")) return testOnly(await api.plan(job), job, directives);
  const id = await submit(api, job);
  const cluster =
    directives.has("clusters") && clusterNamed(directives.get("clusters")?.value ?? "");
  if (directives.has("parsable")) await print([cluster ? `${id};${cluster}` : id]);
  else if (!isQuiet)
    await print([`Submitted batch job ${id}${cluster ? ` on cluster ${cluster}` : ""}`]);
  return directives.has("wait") ? waitFor(api, id) : 0;
}

/** Slurm's controller refuses these in its own words, and sbatch itself any other bad option. */
function refuse(error: unknown): never {
  if (!(error instanceof InputError)) throw error;
  const words = REFUSALS.find(([ours]) => error.message.includes(ours))?.[1];
  if (words) throw new Error(`${error.message}\nBatch job submission failed: ${words}`);
  throw new Failure(error.message.replace(/^/gm, "sbatch: error: "), 255);
}

async function readScript(
  directives: Directives,
  path: string | undefined,
): Promise<{ bytes: Buffer; label: string }> {
  const wrap = directives.get("wrap")?.value;
  if (wrap !== undefined) {
    if (path !== undefined) throw new Error("Script arguments not permitted with --wrap option");
    // The `:` keeps a command that starts with #SBATCH from being read as options.
    return { bytes: Buffer.from(`#!/bin/sh\n:\n${wrap}\n`), label: "wrap" };
  }
  if (path !== undefined && !existsSync(path)) throw new Error(`Unable to open file ${path}`);
  const bytes = await readBytes(path ?? "-");
  if (bytes.length === 0) throw new Error("Batch script is empty!");
  if (bytes.toString("latin1", 0, 2) === "#!") return { bytes, label: path ?? "sbatch" };
  throw new Error(
    "This does not look like a batch script.  The first\nline must start with #! followed by the path to an interpreter.\nFor instance: #!/bin/sh",
  );
}

async function submit(api: Api, job: JobFile): Promise<string> {
  try {
    const key = newKey();
    const stored = await api.submitIfPossible(job, key);
    if (stored) return stored.id;
    const { impossible, reasons } = await api.plan(job);
    const why = reasons.map(({ message }) => message).join("; ");
    if (impossible && (await lacksResources(api, job))) {
      throw new Error(`${why}\nBatch job submission failed: ${NO_SUCH_NODES}`);
    }
    const { id } = await api.submit(job, key);
    if (impossible) complain("sbatch: ", `job ${id} cannot start on the cluster as it is: ${why}`);
    return id;
  } catch (error) {
    throw error instanceof AllotError
      ? new Error(`Batch job submission failed: ${error.message}`)
      : error;
  }
}

/** Slurm refuses memory or devices that no node has, up or down, and lets any other job wait. */
async function lacksResources(api: Api, job: JobFile): Promise<boolean> {
  const { cpus: _, ...wanted } = toQuantities(parseJob(job).components[0]?.resources ?? {});
  let hasAgents = false;
  for await (const { total } of api.listAgents()) {
    if (Object.entries(wanted).every(([name, amount]) => (total[name] ?? 0) >= amount))
      return false;
    hasAgents = true;
  }
  return hasAgents;
}

/** Nothing is submitted, so it has the id 0. */
function testOnly(plan: Plan, job: JobFile, directives: Directives): number {
  if (plan.impossible) {
    complain("sbatch: error: ", plan.reasons.map(({ message }) => message).join("\n"));
    throw new Failure(`allocation failure: ${NO_SUCH_NODES}`);
  }
  const { resources, gang = false, indices } = parseJob(job).components[0] ?? {};
  const tasks = gang ? countIndices(indices ?? []) : 1;
  const cpus = Math.ceil(toQuantities(resources ?? {}).cpus ?? 1) * tasks;
  const agents = new Set(plan.placements.slice(0, tasks).map(({ agent }) => agent));
  const nodes = compressHosts([...agents].sort(compareHosts)) || "(null)";
  const start = plan.startsNow ? Date.now() : wallMsOf(plan.expectedStartAt);
  const partition = directives.get("partition")?.value ?? WHOLE_CLUSTER;
  const where = `using ${cpus} processors on nodes ${nodes} in partition ${partition}`;
  complain("sbatch: ", `Job 0 to start at ${timestamp(start, "Unknown")} ${where}`);
  return 0;
}

/** Resolves with the highest exit code of its tasks. One that ended in another way counts as 1. */
async function waitFor(api: Api, id: string): Promise<number> {
  if ((await api.waitJob(id)).state === "succeeded") return 0;
  let highest = 1;
  for await (const record of findRecords(api, [{ text: id, number: Number(id) }], {
    since: EVER,
  })) {
    highest = Math.max(highest, scriptExitOf(record).code);
  }
  return highest;
}
