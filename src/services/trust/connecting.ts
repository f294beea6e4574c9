/**
 * A connection to the bus that follows its credentials. Its name says which keys it was made
 * with, so the servers' lists of connections show who has not yet taken new ones.
 */
import type { Generations } from "../../protocol/joining.ts";
import type { Logger } from "../../runtime/log.ts";
import { connectNats, type NatsConnection } from "../../runtime/nats/connection.ts";
import type { Account } from "./accounts.ts";
import type { Credentials } from "./credentials.ts";

const LOOK_MS = 1000;

const NAME = /^allot (master|framework|agent|executor) (.+?)(?: \(ca (\d+), bus (\d+)\))?$/;

const suffixOf = ({ ca, bus }: Generations): string => ` (ca ${ca}, bus ${bus})`;

export interface Connected {
  readonly service: string;
  readonly name: string;
  /** The first release does not say. */
  readonly generations?: Generations | undefined;
}

/** Undefined for what is no service. */
export function parseConnectionName(text: string): Connected | undefined {
  const [, service, name, ca, bus] = NAME.exec(text) ?? [];
  if (service === undefined || name === undefined) return undefined;
  return { service, name, generations: ca ? { ca: Number(ca), bus: Number(bus) } : undefined };
}

export async function connectAs(
  credentials: Credentials,
  account: Account,
  name: string,
  log: Logger,
): Promise<NatsConnection> {
  const { servers, serversNow, ca, generations } = credentials;
  const login = credentials.login(account);
  if (generations === undefined) return connectNats({ servers, ca, name, log, ...login });
  let shown = "";
  // The client sends along whatever this returns.
  const authenticator = (nonce?: string) => {
    shown = suffixOf(generations());
    return { ...(login.authenticator?.(nonce) as { jwt: string }), name: name + shown };
  };
  const connection = await connectNats({
    servers,
    serversNow,
    ca,
    name,
    log,
    ...login,
    authenticator,
  });
  const followKeys = (): void => {
    if (suffixOf(generations()) === shown) return;
    log.info({ account, ...generations() }, "connecting again, with new keys");
    connection.reconnect().catch(() => {});
  };
  const timer = setInterval(followKeys, LOOK_MS).unref();
  void connection.closed().then(() => clearInterval(timer));
  return connection;
}
