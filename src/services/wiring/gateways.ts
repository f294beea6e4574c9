/** How an executor learns where the API is, to tell its tasks. */
import type { Gateways } from "../../host/layers/cluster-access.ts";
import { type Address, address } from "../../protocol/address.ts";
import { refusal } from "../../protocol/requests.ts";
import type { Bus } from "../../runtime/ports.ts";
import { createRequester, serveRequests } from "../../runtime/requests.ts";
import { type AgentFile, newInstance, readCa, readCluster } from "../state/folder.ts";
import { authoritiesOf, readIssuedCredentials } from "../trust/issued-credentials.ts";

const ANY_GATEWAY: Address = "gateway._.finder";
const TIMEOUT_MS = 2000;

/** Those that a master's folder knows of. */
function gatewaysIn(dir: string): Gateways {
  return { urls: Object.values(readCluster(dir)?.gateways ?? {}), ca: readCa(dir) };
}

/** Returns a function that stops serving. */
export function serveGateways(bus: Bus, dir: string): () => void {
  return serveRequests(bus, ANY_GATEWAY, ({ type }) =>
    type === "findGateways"
      ? { result: gatewaysIn(dir) }
      : refusal("invalid", `a gateway cannot ${type}`),
  );
}

interface Agent {
  readonly dir: string;
  readonly agentDir: string;
  readonly agentId: string;
  readonly options: AgentFile;
}

/** An agent came in by a join file, or from a master's folder, or has only a NATS server's address. */
export async function findGateways(bus: Bus, agent: Agent): Promise<Gateways> {
  const { dir, agentDir, agentId, options } = agent;
  const issued = options.joinFile === undefined ? undefined : readIssuedCredentials(agentDir);
  if (issued) return { urls: issued.gateways, ca: authoritiesOf(issued) };
  const own = options.bus ? undefined : gatewaysIn(dir);
  if (own?.urls.length) return own;
  const requester = createRequester(bus, address("monitor", agentId, newInstance()));
  const answer = await requester
    .request(ANY_GATEWAY, { type: "findGateways" }, { timeoutMs: TIMEOUT_MS })
    .finally(() => requester.close());
  if ("refusal" in answer) throw new Error(answer.refusal.message);
  return answer.result;
}
