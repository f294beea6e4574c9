/** Tells the running servers of changed accounts. One that has them already does nothing. */
import type { Logger } from "../../runtime/log.ts";
import { connectNats } from "../../runtime/nats/connection.ts";
import { type AccountClaim, loginFor } from "../trust/accounts.ts";
import { busKeysOf, trustedAuthorities } from "../trust/key-files.ts";
import { askServers, connectSystem, serversOf } from "../trust/system.ts";

/** A server reads the claim of each of its connections again before it answers. */
const PATIENCE = { firstMs: 60_000, restMs: 1000 };

/** Throws unless a server has taken them. */
export async function pushAccounts(
  dir: string,
  claims: readonly AccountClaim[],
  log: Logger,
): Promise<void> {
  const { own, others } = serversOf(dir);
  // Its own server would take the word of a master whose folder is older than a rotation.
  const servers = others.length > 0 ? others : own;
  // Only a server that is alone may be of 2.9, which answers no ping while it updates an account.
  const pingMs = others.length === 0 ? PATIENCE.firstMs : undefined;
  const system = await connectSystem(dir, log, servers, { isBrief: true, pingMs });
  const push = async ({ publicKey, jwt }: AccountClaim): Promise<"taken" | "skipped"> => {
    const subject = `$SYS.REQ.ACCOUNT.${publicKey}.CLAIMS.UPDATE`;
    const count = own.length + others.length;
    const answers = await askServers<{ message: string }>(system, subject, jwt, count, PATIENCE);
    const problem = answers.length === 0 ? "no answer" : answers.find(({ error }) => error)?.error;
    if (problem) throw new Error(`NATS takes no account: ${JSON.stringify(problem)}`);
    return answers.some(({ data }) => data?.message.includes("skipped")) ? "skipped" : "taken";
  };
  const pushLoaded = async (claim: AccountClaim): Promise<void> => {
    if ((await push(claim)) === "taken" || claim.name === "system") return;
    await loadAccount(dir, claim.name, servers, log);
    if ((await push(claim)) === "skipped") throw new Error(`NATS has not loaded ${claim.name}`);
  };
  try {
    await Promise.all(claims.map(pushLoaded));
  } finally {
    await system.close();
  }
}

/** A server ignores news of an account that nobody has used, and later loads the one it started with. */
async function loadAccount(
  dir: string,
  account: "bus" | "blobs",
  servers: readonly string[],
  log: Logger,
): Promise<void> {
  const login = loginFor(busKeysOf(dir), account, { kind: "owner" });
  const ca = trustedAuthorities(dir);
  const connection = await connectNats({ servers, ca, name: "allot accounts", log, ...login });
  // The other servers load it as they hear of this.
  connection.subscribe(`${login.inboxPrefix}.load`);
  await connection.flush().finally(() => connection.close());
}
