/**
 * The bus's accounts and users. A user carries its permissions in a signed claim, so NATS needs no
 * new configuration for a new machine. An account lists the keys that may sign those claims: one
 * for the masters' machines, and one for each agent token. All derive from the bus's secret.
 */
import { createHmac } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { ensure, keepNewest } from "../../protocol/collections.ts";
import type { NatsLogin } from "../../runtime/nats/connection.ts";
import { issueJwt, type Nkey, nkeyOf } from "./nkeys.ts";
import {
  type BusUser,
  blobPermissions,
  busPermissions,
  inboxOf,
  nameOfUser,
} from "./permissions.ts";

export type Account = "bus" | "blobs";

const NO_LIMIT = -1;
const USER_LIMITS = { subs: NO_LIMIT, data: NO_LIMIT, payload: NO_LIMIT };
const CORE_LIMITS = { ...USER_LIMITS, conn: NO_LIMIT, wildcards: true };
const STORE_LIMITS = { ...CORE_LIMITS, disk_storage: NO_LIMIT, consumer: NO_LIMIT };
const ACCOUNT_LIMITS = {
  system: CORE_LIMITS,
  bus: { ...STORE_LIMITS, streams: NO_LIMIT },
  blobs: { ...STORE_LIMITS, streams: NO_LIMIT },
};

export function derive(secret: string, purpose: string): Buffer {
  return createHmac("sha256", secret).update(purpose).digest();
}

export interface BusKeys {
  /**
   * The cluster's first secret. The accounts are named by it for good, as NATS files their streams
   * under those names. It opens nothing unless it is also trusted.
   */
  readonly first: string;
  readonly inUse: string;
  readonly trusted: readonly string[];
}

/** A secret alone stands for a cluster that has never had another. */
type Keys = BusKeys | string;
type AnyAccount = keyof typeof ACCOUNT_LIMITS;

function whole(keys: Keys): BusKeys {
  return typeof keys === "string" ? { first: keys, inUse: keys, trusted: [keys] } : keys;
}

/** So that the same keys always give the same text, which a server then knows to be no change. */
const ISSUED_AT = 1;
const MAX_REMEMBERED_KEYS = 20_000;
const remembered = new Map<string, Nkey>();

function accountKey(secret: string, purpose: string): Nkey {
  const make = (): Nkey => nkeyOf("account", derive(secret, `account ${purpose}`));
  const key = ensure(remembered, `${secret} ${purpose}`, make);
  keepNewest(remembered, MAX_REMEMBERED_KEYS);
  return key;
}

function signerOf(secret: string, account: AnyAccount, token?: string): Nkey {
  return accountKey(secret, token === undefined ? account : `token ${token}`);
}

/** Thousands take seconds to make, in which a master must go on leading. */
export async function prepareSigners(
  { trusted }: BusKeys,
  tokens: readonly string[],
): Promise<void> {
  for (const token of tokens) {
    for (const secret of trusted) signerOf(secret, "bus", token);
    await setImmediate();
  }
}

function operatorKey(first: string, purpose: "operator" | "operator's name"): Nkey {
  return nkeyOf("operator", derive(first, purpose));
}

/** It is strict: otherwise an account's own key, and so the first secret, could always sign users. */
export function operatorLine(first: string): string {
  const root = operatorKey(first, "operator's name");
  const signing_keys = [operatorKey(first, "operator").publicKey];
  const nats = { type: "operator", signing_keys, strict_signing_key_usage: true } as const;
  return `operator: "${issueJwt(root, { sub: root.publicKey, name: "allot", iat: ISSUED_AT, nats })}"`;
}

export interface AccountClaim {
  readonly name: AnyAccount;
  readonly publicKey: string;
  readonly jwt: string;
}

/** `tokens` are the ids of the agent tokens whose machines are let in. */
export function accountClaims(keys: Keys, tokens: readonly string[]): AccountClaim[] {
  const { first, trusted } = whole(keys);
  return (Object.keys(ACCOUNT_LIMITS) as AnyAccount[]).map((name) => {
    const { publicKey } = accountKey(first, name);
    const grantees = [undefined, ...(name === "system" ? [] : tokens)];
    const signing_keys = trusted.flatMap((secret) =>
      grantees.map((token) => signerOf(secret, name, token).publicKey),
    );
    const nats = { type: "account", limits: ACCOUNT_LIMITS[name], signing_keys } as const;
    const claims = { sub: publicKey, name, iat: ISSUED_AT, nats };
    return { name, publicKey, jwt: issueJwt(operatorKey(first, "operator"), claims) };
  });
}

export function preloadLines(claims: readonly AccountClaim[]): string[] {
  const lines = claims.flatMap(({ name, publicKey, jwt }) => [
    `  # ${name}`,
    `  ${publicKey}: "${jwt}"`,
  ]);
  return ["resolver_preload {", ...lines, "}"];
}

/** Lines for nats.conf, which hold nothing secret. */
export function accountsConfiguration(keys: Keys, tokens: readonly string[] = []): string[] {
  const { first } = whole(keys);
  return [
    "# Users are not listed: each shows a claim, with its permissions, that an account has signed.",
    operatorLine(first),
    `system_account: ${accountKey(first, "system").publicKey}`,
    "resolver: MEMORY",
    ...preloadLines(accountClaims(keys, tokens)),
  ];
}

interface Grant {
  readonly account: Account;
  readonly user: BusUser;
  readonly publicKey: string;
  readonly untilMs?: number;
  /** The id of the agent token with which it ends. */
  readonly token?: string | undefined;
}

function signUser(
  keys: Keys,
  { account, token }: { account: AnyAccount; token?: string | undefined },
  claims: { sub: string; name: string; exp?: number | undefined },
  permissions: object,
): string {
  const { first, inUse } = whole(keys);
  const issuer_account = accountKey(first, account).publicKey;
  const nats = { type: "user", issuer_account, ...permissions, ...USER_LIMITS } as const;
  return issueJwt(signerOf(inUse, account, token), { ...claims, nats });
}

export function userJwt(keys: Keys, grant: Grant): string {
  const { account, user, publicKey, untilMs } = grant;
  const permissions = account === "bus" ? busPermissions(user) : blobPermissions(user);
  const exp = untilMs && Math.ceil(untilMs / 1000);
  return signUser(keys, grant, { sub: publicKey, name: nameOfUser(user), exp }, permissions);
}

function authenticatorOf(key: Nkey, jwt: () => string) {
  return (nonce = "") => ({ jwt: jwt(), nkey: key.publicKey, sig: key.sign(nonce) });
}

/** `jwt` is asked at every connection, as it may have been renewed. */
export function loginWith(user: BusUser, key: Nkey, jwt: () => string): NatsLogin {
  return { inboxPrefix: inboxOf(user), authenticator: authenticatorOf(key, jwt) };
}

/** For a service on a machine that holds the secret. */
export function loginFor(keys: Keys, account: Account, user: BusUser): NatsLogin {
  const key = nkeyOf("user", derive(whole(keys).inUse, `user ${nameOfUser(user)}`));
  return loginWith(user, key, () => userJwt(keys, { account, user, publicKey: key.publicKey }));
}

export function systemLogin(keys: Keys): NatsLogin {
  const key = nkeyOf("user", derive(whole(keys).inUse, "user system"));
  const jwt = signUser(keys, { account: "system" }, { sub: key.publicKey, name: "system" }, {});
  return { inboxPrefix: "_INBOX.system", authenticator: authenticatorOf(key, () => jwt) };
}
