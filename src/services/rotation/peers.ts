/**
 * The other masters' machines. Keys go to them over HTTPS, to the addresses in the folder, and
 * never over the bus, which whoever has the old secret can read.
 */
import type { OwnRotation } from "../../api/rotation.ts";
import { AllotError } from "../../client/errors.ts";
import { type ApiRequest, Transport } from "../../client/transport.ts";
import type { RotatorCall } from "../../gateway/rotator.ts";
import { messageOf } from "../../runtime/log.ts";
import { readBusAccess, requireCluster } from "../state/folder.ts";
import { trustedAuthorities } from "../trust/key-files.ts";
import { hostOf, serversOf } from "../trust/system.ts";
import { type Order, signOrder } from "./machine.ts";

/** An order may wait for the leader, and for its receiver to pass it on. */
const PATIENCE = { retryForMs: 0, silenceMs: 15_000 };

export interface Machine {
  readonly host: string;
  readonly isOwn: boolean;
}

/** One for each NATS server, in the same order on all of them. */
export function machinesOf(dir: string): Machine[] {
  const { own } = serversOf(dir);
  const servers = readBusAccess(dir)?.servers ?? [];
  const machines = servers.map((url) => ({ host: hostOf(url), isOwn: own.includes(url) }));
  return machines.sort((a, b) => (a.host < b.host ? -1 : 1));
}

/** Without an order, it only asks. Rejects with words for an operator. */
export async function callMachine(
  dir: string,
  { host }: Machine,
  { kind, token, signal }: RotatorCall,
  order?: Order,
): Promise<OwnRotation> {
  const urls = Object.values(requireCluster(dir).gateways).filter((url) => hostOf(url) === host);
  const transport = new Transport(
    { urls, token, ca: trustedAuthorities(dir), isExact: true },
    PATIENCE,
  );
  const request: Pick<ApiRequest, "method" | "body"> = order
    ? { method: "POST", body: signOrder(dir, kind, order) }
    : { method: "GET" };
  try {
    return await transport.json({ ...request, path: `/v1/keys/${kind}/own`, signal });
  } catch (error) {
    signal.throwIfAborted();
    const code = error instanceof AllotError ? error.code : undefined;
    if (code === "not-found")
      throw new Error("is of an older allot: upgrade it, and start it again");
    if (code !== "unreachable") throw error;
    const cause = /\((.*)\)$/.exec(messageOf(error))?.[1] ?? messageOf(error);
    const remedy = `start it or, if its machine is gone, run \`allot grow --replace ${host}\``;
    throw new Error(`does not answer (${cause}): ${remedy}`);
  } finally {
    transport.close();
  }
}
