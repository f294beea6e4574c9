/** An agent that is given the join file of another cluster than the one that it has worked for. */
import { existsSync, renameSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { layoutOf } from "../../host/folder/layout.ts";
import type { Admission } from "../../protocol/joining.ts";
import { ServiceError } from "../settings/options.ts";
import { privateFolder, readAgentFile, readBusAccess } from "../state/folder.ts";
import { hasLiveExecutor, killLeftovers } from "../wiring/leftovers.ts";
import { accountClaims } from "./accounts.ts";
import { readIssuedCredentials } from "./issued-credentials.ts";

export interface AgentPlace {
  /** The state folder. */
  readonly dir: string;
  readonly agentDir: string;
}

/** Its bus's account names a cluster for good, whatever keys are rotated. */
function clusterOf({ busJwt }: Pick<Admission, "busJwt">): string {
  const { iss, nats } = JSON.parse(Buffer.from(busJwt.split(".")[1] ?? "", "base64url").toString());
  return nats.issuer_account ?? iss;
}

/** For messages: the cluster that it has worked for, unless that is the one that now admits it. */
export function formerCluster({ dir, agentDir }: AgentPlace, admission: Admission) {
  const last = readIssuedCredentials(agentDir);
  if (last) {
    const isSame = clusterOf(last) === clusterOf(admission);
    return isSame ? undefined : `the cluster at ${last.gateways.join(", ")}`;
  }
  // One that never joined has started from a master's folder, if at all.
  const { secret } = readAgentFile(dir, basename(agentDir)).bus ?? readBusAccess(dir) ?? {};
  const accounts = secret === undefined ? [] : accountClaims(secret, []);
  const isSame = accounts.some(({ publicKey }) => publicKey === clusterOf(admission));
  return isSame || !existsSync(layoutOf(agentDir).journal) ? undefined : `the cluster in ${dir}`;
}

export function requireNoExecutor({ dir, agentDir }: AgentPlace, former: string): void {
  if (!hasLiveExecutor(agentDir)) return;
  throw new ServiceError(
    "usage",
    `--join-file: it is for another cluster, and this agent's executor still works for ${former}, ` +
      "whose tasks may be running. Start with that cluster's join file to go on there. To leave it, " +
      `end them with "allot down", with ALLOT_DIR=${dir}, and start again.`,
  );
}

/**
 * Epochs, attempts' ids, output and volumes mean nothing in another cluster, or the wrong thing.
 * So it starts there as a new agent. Returns where the old one's folder now is.
 */
export function setAside({ dir, agentDir }: AgentPlace): string {
  if (!killLeftovers(agentDir)) {
    throw new ServiceError("failed", `Tasks of the agent in ${agentDir} outlive SIGKILL.`);
  }
  const time = new Date().toISOString().replaceAll(":", "-");
  const kept = join(privateFolder(dir, "former"), `${basename(agentDir)}-${time}`);
  const { shared, root } = layoutOf(agentDir);
  // That part is found by the folder's path, which the new agent has too.
  if (shared !== root && existsSync(shared)) renameSync(shared, `${shared}-${time}`);
  renameSync(agentDir, kept);
  if (shared !== root) symlinkSync(`${shared}-${time}`, join(kept, "shared-part"));
  return kept;
}
