import { Api } from "../../client/api.ts";
import { type Endpoint, requireCluster } from "../../client/locate.ts";
import { TokenApi } from "../../client/tokens.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { printFacts, printList } from "../display/table.ts";
import { inUse, namedInUse } from "../display/usage.ts";
import type { CommonFlags } from "../flags.ts";

/** Only a person at a terminal gets one: a file or a pipe may be read by others. */
async function signInLink(endpoint: Endpoint, url: string): Promise<string | null> {
  if (!process.stdout.isTTY) return null;
  try {
    const { code } = await new TokenApi(endpoint, { retryForMs: 0 }).createSignInCode();
    // The gateway knows only where it listens, which a proxy or a tunnel hides.
    const base = endpoint.urls.includes(url) ? url : (endpoint.urls[0] ?? url);
    return `${base.replace(/\/$/, "")}/#sign-in=${code}  (signs in once)`;
  } catch (error) {
    notice(`no link to the dashboard: ${(error as Error).message}`);
    return null;
  }
}

export async function status(_: string[], flags: CommonFlags): Promise<void> {
  const endpoint = await requireCluster({ url: flags.url });
  const cluster = await new Api(endpoint).status();
  const { dir } = endpoint;
  const processes = dir
    ? (await import("../../services/local/local.ts")).localProcesses(dir)
    : undefined;
  if (flags.json) return printJson({ ...cluster, processes });
  await printFacts([
    ["URL", cluster.url],
    ["Dashboard", await signInLink(endpoint, cluster.url)],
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
