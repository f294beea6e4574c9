/** How a process gets onto the bus: by the folder's secret, what joining gave it, or a password. */
import type { AgentTls } from "../../host/images/transfer.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import type { Generations } from "../../protocol/joining.ts";
import type { NatsLogin } from "../../runtime/nats/connection.ts";
import { ServiceError } from "../settings/options.ts";
import { type AgentFile, type BusAccess, readBusAccess } from "../state/folder.ts";
import { type Account, loginFor, loginWith } from "./accounts.ts";
import { type AgentKeys, agentKeys } from "./agent-keys.ts";
import { authoritiesOf, readIssuedCredentials } from "./issued-credentials.ts";
import {
  authorityOf,
  busKeysOf,
  generationsIn,
  readKeys,
  trustedAuthorities,
} from "./key-files.ts";
import { type BusUser, inboxOf } from "./permissions.ts";

export interface Credentials {
  readonly servers: readonly string[];
  /** Where `allot grow` may change them. */
  readonly serversNow?: (() => readonly string[]) | undefined;
  /** This and `login` change with a rotation, so they are asked at every connection. */
  ca?(): string | undefined;
  /** Of the keys that it would connect with now. */
  generations?(): Generations;
  /** True if it has just been given them, so that a server may not know of their signer yet. */
  readonly isIssued?: boolean;
  /** False on someone else's NATS, where one user does everything. */
  readonly hasAccounts: boolean;
  login(account: Account): NatsLogin;
}

interface AgentCredentials extends Credentials {
  readonly agentId: string;
  readonly tls?: AgentTls | undefined;
}

/** `other` is given where a service was told of another bus than the folder's. */
export function credentialsOf(dir: string, user: BusUser, other?: BusAccess): Credentials {
  const access = other ?? readBusAccess(dir);
  if (!access) throw new ServiceError("failed", `${dir}/bus.json is missing.`);
  const { servers, secret, password: pass } = access;
  if (secret === undefined) {
    return { servers, hasAccounts: false, login: () => ({ user: access.user, pass }) };
  }
  const keys = lastGood(() => {
    const stored = readKeys(dir);
    return { stored, bus: busKeysOf(dir, stored), ca: trustedAuthorities(dir, stored) };
  });
  const login = (account: Account): NatsLogin => ({
    inboxPrefix: inboxOf(user),
    authenticator: (nonce) => loginFor(keys().bus, account, user).authenticator?.(nonce),
  });
  const generations = (): Generations => generationsIn(keys().stored);
  const serversNow = other ? undefined : lastGood(() => readBusAccess(dir)?.servers ?? servers);
  return { servers, serversNow, ca: () => keys().ca, generations, hasAccounts: true, login };
}

/** Only the first reading may fail. Whoever writes the file meets the damage too, and reports it. */
function lastGood<Value>(read: () => Value): () => Value {
  let last = read();
  return () => {
    last = unlessItThrows(read) ?? last;
    return last;
  };
}

export function agentCredentials(dir: string, agentDir: string, file: AgentFile): AgentCredentials {
  const keys = agentKeys(agentDir);
  if (file.joinFile !== undefined) return fromIssued(agentDir, keys);
  const credentials = credentialsOf(dir, { kind: "agent", id: keys.id }, file.bus);
  const ca = (): string => credentials.ca?.() ?? "";
  if (ca() === "") return { ...credentials, agentId: keys.id };
  let signed: { by: string; certificate: Promise<string> } | undefined;
  const certificate = async (): Promise<string> => {
    const { signAgent, AUTHORITY_LIFETIME_MS } = await import("./certificates.ts");
    const authority = authorityOf(dir);
    if (signed?.by === authority.cert) return signed.certificate;
    const publicKey = Buffer.from(keys.request.tlsKey, "base64");
    // Its key lies beside the authority's, so a short life would protect nothing.
    const made = signAgent(authority, keys.id, publicKey, AUTHORITY_LIFETIME_MS);
    signed = { by: authority.cert, certificate: made };
    return made;
  };
  return { ...credentials, agentId: keys.id, tls: agentTls(ca, keys.tlsKey, certificate) };
}

function agentTls(ca: () => string, key: string, certificate: () => Promise<string>): AgentTls {
  return {
    get ca() {
      return ca();
    },
    key,
    certificate,
  };
}

function fromIssued(agentDir: string, { id, busKey, tlsKey }: AgentKeys): AgentCredentials {
  const newest = lastGood(() => {
    const issued = readIssuedCredentials(agentDir);
    if (issued) return issued;
    throw new ServiceError("failed", `${agentDir}/pass.json is missing.`);
  });
  const ca = (): string | undefined => authoritiesOf(newest());
  const certificate = async (): Promise<string> => newest().certificate ?? "";
  return {
    servers: newest().servers,
    serversNow: () => newest().servers,
    ca,
    generations: () => newest().generations ?? { ca: 0, bus: 0 },
    isIssued: true,
    agentId: id,
    hasAccounts: true,
    login: (account) => loginWith({ kind: "agent", id }, busKey, () => newest()[`${account}Jwt`]),
    tls: ca() === undefined ? undefined : agentTls(() => ca() ?? "", tlsKey, certificate),
  };
}
