import { Api } from "../../client/api.ts";
import { requireCluster } from "../../client/locate.ts";
import { printJson, printLines } from "../display/streams.ts";
import { printFacts, printList } from "../display/table.ts";
import { inUse, namedInUse } from "../display/usage.ts";
import type { CommonFlags } from "../flags.ts";

export async function status(_: string[], flags: CommonFlags): Promise<void> {
  const endpoint = await requireCluster({ url: flags.url });
  const cluster = await new Api(endpoint).status();
  const { dir } = endpoint;
  const processes = dir ? (await import("../../services/local.ts")).localProcesses(dir) : undefined;
  if (flags.json) return printJson({ ...cluster, processes });
  await printFacts([
    ["URL", cluster.url],
    ["Mesos URL", cluster.mesosUrl],
    ["State in", dir ?? null],
    ["Bus", cluster.bus],
    ["Leader", `${cluster.leader}, epoch ${cluster.epoch}`],
    ["Agents", `${cluster.readyAgents} of ${cluster.agents} ready`],
    ["CPUs used", inUse(cluster, "cpus")],
    ["Memory used", inUse(cluster, "mem")],
    ["GPUs used", inUse(cluster, "gpus")],
    ["Also used", namedInUse(cluster)],
  ]);
  if (!processes?.length) return;
  await printLines("");
  await printList(
    processes,
    [
      { title: "PROCESS", cell: ({ kind }) => kind },
      { title: "NAME", cell: ({ name }) => name, shrinks: true },
      { title: "PID", cell: ({ pid }) => pid },
    ],
    { none: "" },
  );
}
