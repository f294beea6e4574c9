/** How a process gets onto the bus: by the folder's secret, what joining gave it, or a password. */
import type { AgentTls } from "../../host/images/transfer.ts";
import type { NatsLogin } from "../../runtime/nats/connection.ts";
import { ServiceError } from "../settings/options.ts";
import { type AgentFile, type BusAccess, readBusAccess, readCa, readPem } from "../state/folder.ts";
import { type Account, loginFor, loginWith } from "./accounts.ts";
import { type AgentKeys, agentKeys } from "./agent-keys.ts";
import { readIssuedCredentials } from "./issued-credentials.ts";
import type { BusUser } from "./permissions.ts";

export interface Credentials {
  readonly servers: readonly string[];
  readonly ca?: string | undefined;
  /** False on someone else's NATS, where one user does everything. */
  readonly hasAccounts: boolean;
  login(account: Account): NatsLogin;
}

interface AgentCredentials extends Credentials {
  readonly agentId: string;
  readonly tls?: AgentTls | undefined;
}

/** `access` is the folder's, unless a service was told of another. */
export function credentialsOf(
  dir: string,
  user: BusUser,
  access: BusAccess | undefined = readBusAccess(dir),
): Credentials {
  if (!access) throw new ServiceError("failed", `${dir}/bus.json is missing.`);
  const { servers, secret, password: pass } = access;
  if (secret === undefined) {
    return { servers, hasAccounts: false, login: () => ({ user: access.user, pass }) };
  }
  const login = (account: Account): NatsLogin => loginFor(secret, account, user);
  return { servers, ca: readCa(dir), hasAccounts: true, login };
}

export function agentCredentials(dir: string, agentDir: string, file: AgentFile): AgentCredentials {
  const keys = agentKeys(agentDir);
  if (file.joinFile !== undefined) return fromIssued(agentDir, keys);
  const credentials = credentialsOf(dir, { kind: "agent", id: keys.id }, file.bus);
  const { ca } = credentials;
  if (ca === undefined) return { ...credentials, agentId: keys.id };
  // Its key lies beside the authority's, so a short life would protect nothing.
  const sign = async (): Promise<string> => {
    const { signAgent, AUTHORITY_LIFETIME_MS } = await import("./certificates.ts");
    const publicKey = Buffer.from(keys.request.tlsKey, "base64");
    const authority = { cert: ca, key: readPem(dir, "ca.key") };
    return signAgent(authority, keys.id, publicKey, AUTHORITY_LIFETIME_MS);
  };
  let signed: Promise<string> | undefined;
  const tls = { ca, key: keys.tlsKey, certificate: () => (signed ??= sign()) };
  return { ...credentials, agentId: keys.id, tls };
}

function fromIssued(agentDir: string, { id, busKey, tlsKey }: AgentKeys): AgentCredentials {
  const first = readIssuedCredentials(agentDir);
  if (!first) throw new ServiceError("failed", `${agentDir}/pass.json is missing.`);
  let last = first;
  const newest = () => {
    try {
      last = readIssuedCredentials(agentDir) ?? last;
    } catch {
      // The agent meets the damage too, and reports it.
    }
    return last;
  };
  const { servers, ca } = first;
  const certificate = async (): Promise<string> => newest().certificate ?? "";
  return {
    servers,
    ca,
    agentId: id,
    hasAccounts: true,
    login: (account) => loginWith({ kind: "agent", id }, busKey, () => newest()[`${account}Jwt`]),
    tls: ca === undefined ? undefined : { ca, key: tlsKey, certificate },
  };
}
