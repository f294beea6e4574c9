/** `scontrol show`, for all that the cluster has to be asked about. */
import { printable } from "../../cli/display/streams.ts";
import type { Api } from "../../client/api.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { append } from "../../protocol/collections.ts";
import { MAX_TASKS_PER_JOB } from "../../protocol/job-spec.ts";
import { MIN_JOB_AGE_SECONDS } from "../cluster.ts";
import { Failure } from "../invocation.ts";
import { EVER, findRecords } from "../jobs/find.ts";
import { readJobId } from "../jobs/ids.ts";
import { NO_SUCH_JOB } from "../jobs/refusals.ts";
import type { Options } from "../listing.ts";
import { listNodes, listPartitions } from "../nodes/nodes.ts";
import { print } from "../text/output.ts";
import { configLines, jobLines, nodeLines, partitionLines } from "./show.ts";

type Show = (api: Api, name: string | undefined, options: Options) => Promise<number>;

function block(lines: readonly string[], options: Options): string {
  const safe = lines.map(printable);
  return options.has("oneliner") ? safe.join(" ") : `${safe.join("\n   ")}\n`;
}

export const showJobs: Show = async (api, typed, options) => {
  const id = typed === undefined ? undefined : readJobId(typed);
  if (typed !== undefined && !id) throw new Failure(`scontrol_print_job error: ${NO_SUCH_JOB}`);
  const since = id ? EVER : new Date(Date.now() - MIN_JOB_AGE_SECONDS * 1000);
  let count = 0;
  async function* blocks(): AsyncGenerator<string> {
    for await (const record of findRecords(api, id && [id], { since })) {
      if ((record.endMs ?? Infinity) < since.getTime()) continue;
      count += 1;
      yield block(jobLines(record, options.has("details")), options);
    }
  }
  await print(blocks());
  if (count > 0) return 0;
  if (id && !id.indices) throw new Failure(`slurm_load_jobs error: ${NO_SUCH_JOB}`);
  await print([id ? `Job ${id.text} not found` : "No jobs in the system"]);
  return id ? 1 : 0;
};

export const showNodes: Show = async (api, list, options) => {
  const [nodes, partitions] = await Promise.all([listNodes(api), listPartitions(api)]);
  const memberships = new Map<string, string[]>();
  for (const partition of partitions) {
    for (const { name } of partition.nodes) append(memberships, name, partition.name);
  }
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const names = list === undefined ? [...byName.keys()] : expandHosts(list);
  await print(
    names.map((name) => {
      const node = byName.get(name);
      if (node === undefined) return `Node ${printable(name)} not found`;
      return block(nodeLines(node, memberships.get(name) ?? []), options);
    }),
  );
  return names.every((name) => byName.has(name)) ? 0 : 1;
};

export const showPartitions: Show = async (api, name, options) => {
  const partitions = (await listPartitions(api)).filter((one) => (name ?? one.name) === one.name);
  if (partitions.length === 0) await print([`Partition ${printable(name ?? "")} not found`]);
  await print(partitions.map((partition) => block(partitionLines(partition), options)));
  return partitions.length === 0 ? 1 : 0;
};

export const showConfig: Show = async (api) => {
  const { hostname } = new URL((await api.status()).url);
  await print([
    ...configLines(hostname, MAX_TASKS_PER_JOB),
    "",
    `Slurmctld(primary) at ${hostname} is UP`,
  ]);
  return 0;
};
