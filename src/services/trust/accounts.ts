/**
 * The bus's accounts and users. All their keys derive from the cluster's one secret, and a user
 * carries its permissions in a signed claim, so NATS needs no new configuration for a new machine.
 */
import { createHmac } from "node:crypto";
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

function accountKey(secret: string, account: string): Nkey {
  return nkeyOf("account", derive(secret, `account ${account}`));
}

/** Lines for nats.conf, which hold nothing secret. */
export function accountsConfiguration(secret: string): string[] {
  const operator = nkeyOf("operator", derive(secret, "operator"));
  const root = { sub: operator.publicKey, name: "allot", nats: { type: "operator" } } as const;
  const accounts = Object.entries(ACCOUNT_LIMITS).flatMap(([name, limits]) => {
    const sub = accountKey(secret, name).publicKey;
    const jwt = issueJwt(operator, { sub, name, nats: { type: "account", limits } });
    return [`  # ${name}`, `  ${sub}: "${jwt}"`];
  });
  return [
    "# Users are not listed: each shows a claim, with its permissions, that an account has signed.",
    `operator: "${issueJwt(operator, root)}"`,
    `system_account: ${accountKey(secret, "system").publicKey}`,
    "resolver: MEMORY",
    "resolver_preload {",
    ...accounts,
    "}",
  ];
}

interface Grant {
  readonly account: Account;
  readonly user: BusUser;
  readonly publicKey: string;
  readonly untilMs?: number;
}

export function userJwt(secret: string, { account, user, publicKey, untilMs }: Grant): string {
  const permissions = account === "bus" ? busPermissions(user) : blobPermissions(user);
  return issueJwt(accountKey(secret, account), {
    sub: publicKey,
    name: nameOfUser(user),
    exp: untilMs && Math.ceil(untilMs / 1000),
    nats: { type: "user", ...permissions, ...USER_LIMITS },
  });
}

/** `jwt` is asked at every connection, as it may have been renewed. */
export function loginWith(user: BusUser, key: Nkey, jwt: () => string): NatsLogin {
  return {
    inboxPrefix: inboxOf(user),
    authenticator: (nonce = "") => ({ jwt: jwt(), nkey: key.publicKey, sig: key.sign(nonce) }),
  };
}

/** For a service on a machine that holds the secret. */
export function loginFor(secret: string, account: Account, user: BusUser): NatsLogin {
  const key = nkeyOf("user", derive(secret, `user ${nameOfUser(user)}`));
  const jwt = userJwt(secret, { account, user, publicKey: key.publicKey });
  return loginWith(user, key, () => jwt);
}
