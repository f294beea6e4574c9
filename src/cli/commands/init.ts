import { localDir } from "../../client/locate.ts";
import { parseInteger } from "../../job-file/units.ts";
import { type InitResult, MAX_PORT } from "../../services/settings/options.ts";
import { requireCluster } from "../../services/state/folder.ts";
import { initCluster, renewCertificate } from "../../services/trust/init.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import { readHosts, toMove } from "../master-machines.ts";

interface InitFlags extends CommonFlags {
  readonly host: string[];
  readonly port: string;
  readonly natsPort: string;
  readonly routePort: string;
}

export async function init([folder = ""]: string[], flags: InitFlags): Promise<void> {
  const port = (flag: string, typed: string): number =>
    readFlag(flag, typed, (text) => parseInteger(text, 1, MAX_PORT)) ?? 0;
  const result = await initCluster(folder, {
    hosts: readHosts(flags.host),
    port: port("--port", flags.port),
    natsPort: port("--nats-port", flags.natsPort),
    routePort: port("--route-port", flags.routePort),
  });
  return flags.json ? printJson(result) : printLines(...nextSteps(result));
}

function nextSteps({ machines, urls, ca, natsVersion }: InitResult): string[] {
  return [
    ...toMove(machines, machines.length, natsVersion),
    "",
    "For agents, make a join file there, and take it to each machine that is to run tasks:",
    "  allot token create --agent > join",
    "  allot agent start --join-file join",
    "",
    `Give each user a token (allot token create --user NAME), ${ca} as ALLOT_CA, and`,
    `  ALLOT_URL=${urls.join(",")}`,
  ];
}

export async function renew(_: string[], flags: CommonFlags): Promise<void> {
  const dir = localDir();
  const validUntil = (await renewCertificate(dir, requireCluster(dir).host)).toISOString();
  if (flags.json) return printJson({ validUntil });
  return printLines(
    `the certificate now lasts until ${validUntil.slice(0, 10)}`,
    "send this machine's nats-server SIGHUP, or restart it, so that it uses it",
  );
}
