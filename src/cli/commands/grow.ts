import { localDir } from "../../client/locate.ts";
import { InputError } from "../../job-file/errors.ts";
import { parseInteger } from "../../job-file/units.ts";
import { FIRST_SAFE_TO_REPLICATE } from "../../runtime/nats/connection.ts";
import { type Growth, grow as growCluster } from "../../services/growth/grow.ts";
import { replaceMaster } from "../../services/growth/replace.ts";
import { MAX_PORT } from "../../services/settings/options.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import { readHosts, servicesOf, toMove } from "../master-machines.ts";
import { parseHost } from "../settings/values.ts";

interface GrowFlags extends CommonFlags {
  readonly host?: string[];
  readonly replace?: string;
  readonly routePort?: string;
}

const ROUTE_PORT = 6222;

export async function grow(_: string[], flags: GrowFlags): Promise<void> {
  const hosts = readHosts(flags.host ?? []);
  const dead = readFlag("--replace", flags.replace, parseHost);
  if (dead !== undefined) return replace(dead, hosts, flags);
  if (hosts.length === 0) throw new InputError("--host: name the two new masters' machines");
  const routePort =
    readFlag("--route-port", flags.routePort, (text) => parseInteger(text, 1, MAX_PORT)) ??
    ROUTE_PORT;
  const growth = await growCluster(localDir(), { hosts, routePort });
  return flags.json ? printJson(growth) : printLines(...nextSteps(growth));
}

async function replace(dead: string, hosts: string[], flags: GrowFlags): Promise<void> {
  if (hosts.length > 1) throw new InputError("--host: with --replace, name one machine");
  if (flags.routePort) throw new InputError("--route-port: a new machine takes the others' port");
  const replacement = await replaceMaster(localDir(), dead, hosts[0]);
  if (flags.json) return printJson(replacement);
  return printLines(
    ...toMove(replacement.machines, 3, FIRST_SAFE_TO_REPLICATE),
    "",
    "It then fetches the cluster's state. Never start the old machine's services again.",
  );
}

function nextSteps(growth: Growth): string[] {
  if (growth.state === "prepared") {
    return [
      ...toMove(growth.machines, 3, FIRST_SAFE_TO_REPLICATE),
      "",
      "Then run this command again. Nothing has changed yet.",
    ];
  }
  const { urls, oldStore, isStopped } = growth;
  return [
    `The cluster has three masters: ALLOT_URL=${urls.join(",")}`,
    ...(oldStore ? [`Its old store is no longer used. You may delete ${oldStore}`] : []),
    ...(isStopped ? ["Now start this machine's services:", ...servicesOf(3)] : []),
  ];
}
