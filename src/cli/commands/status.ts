import type { Status } from "../../api/wire.ts";
import { Api } from "../../client/api.ts";
import { type Endpoint, requireCluster } from "../../client/locate.ts";
import { TokenApi } from "../../client/tokens.ts";
import type { LocalProcess } from "../../services/settings/options.ts";
import { printMembers, printWarnings, versionsOf } from "../display/health.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { printFacts, printList } from "../display/table.ts";
import { inUse, namedInUse } from "../display/usage.ts";
import { EXIT } from "../exit.ts";
import type { CommonFlags } from "../flags.ts";

/** A gateway answers within 3 s whatever else is dead, so a silent one is soon passed over. */
const PATIENCE = { silenceMs: 5000, retryForMs: 3000 };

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

export async function status(_: string[], flags: CommonFlags): Promise<number> {
  const endpoint = await requireCluster({ url: flags.url });
  const cluster = await new Api(endpoint, PATIENCE).fullStatus();
  const { dir } = endpoint;
  const processes = dir
    ? (await import("../../services/local/local.ts")).localProcesses(dir)
    : undefined;
  if (flags.json) await printJson({ ...cluster, processes });
  else {
    await printCluster(endpoint, cluster);
    await printMembers(cluster);
    await printProcesses(processes ?? []);
    await printWarnings(cluster);
  }
  return cluster.leader === null ? EXIT.noCluster : EXIT.done;
}

async function printCluster(endpoint: Endpoint, cluster: Status): Promise<void> {
  const isLed = cluster.leader !== null;
  await printFacts([
    ["URL", cluster.url],
    ["Dashboard", isLed ? await signInLink(endpoint, cluster.url) : null],
    ["Mesos URL", cluster.mesosUrl],
    ["State in", endpoint.dir ?? null],
    ["Bus", cluster.bus],
    ["Leader", isLed ? `${cluster.leader}, epoch ${cluster.epoch}` : "none"],
    ["Agents", isLed ? `${cluster.readyAgents} of ${cluster.agents} ready` : null],
    ["Agents run", versionsOf(cluster, "agent")],
    ["Executors run", versionsOf(cluster, "executor")],
    ["CPUs used", inUse(cluster, "cpus")],
    ["Memory used", inUse(cluster, "mem")],
    ["GPUs used", inUse(cluster, "gpus")],
    ["Also used", namedInUse(cluster)],
  ]);
}

async function printProcesses(processes: readonly LocalProcess[]): Promise<void> {
  if (processes.length === 0) return;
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
