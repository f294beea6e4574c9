/** The masters' side of joining. They keep no record of it: any of them can renew credentials. */
import { createPublicKey } from "node:crypto";
import { InputError } from "../../job-file/errors.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import type { Joining } from "../../protocol/joining.ts";
import { readBusAccess, requireCluster } from "../state/folder.ts";
import { type Account, userJwt } from "./accounts.ts";
import { agentIdOf } from "./agent-keys.ts";
import { formatInvitation } from "./invitation.ts";
import {
  authorityOf,
  busKeysOf,
  generationsIn,
  readKeys,
  trustedAuthorities,
} from "./key-files.ts";

const DEFAULT_LIFETIME_MS = 24 * 3_600_000;
const LIST_FRESH_MS = 1000;

function checkedKey(text: string): Buffer {
  const key = Buffer.from(text, "base64");
  try {
    const { asymmetricKeyDetails } = createPublicKey({ key, format: "der", type: "spki" });
    if (asymmetricKeyDetails?.namedCurve === "prime256v1") return key;
  } catch {
    // Reported below.
  }
  throw new InputError("tlsKey: must be a public key on the curve P-256");
}

/**
 * Undefined unless the cluster's own secret opens its bus. `untilLetIn` resolves once NATS knows
 * of an agent token.
 */
export function joiningFor(
  dir: string,
  lifetimeMs = DEFAULT_LIFETIME_MS,
  untilLetIn?: (token: string) => Promise<void>,
): Joining | undefined {
  if (readBusAccess(dir)?.secret === undefined) return undefined;
  const gateways = (): string[] => Object.values(requireCluster(dir).gateways);
  let listed = { untilMs: 0, list: "" };
  return {
    gatewayList() {
      if (performance.now() > listed.untilMs) {
        const areSeveral = (unlessItThrows(() => readBusAccess(dir))?.servers.length ?? 0) > 1;
        const list = areSeveral ? (unlessItThrows(gateways)?.join() ?? "") : "";
        listed = { untilMs: performance.now() + LIST_FRESH_MS, list };
      }
      return listed.list;
    },
    invitation: (secret) =>
      formatInvitation({ gateways: gateways(), ca: trustedAuthorities(dir), secret }),
    async admit(request, token) {
      const tlsKey = checkedKey(request.tlsKey);
      const agentId = agentIdOf(request);
      if (token !== undefined) await untilLetIn?.(token);
      const keys = readKeys(dir);
      const authorities = trustedAuthorities(dir, keys);
      let certificate: string | undefined;
      if (authorities !== undefined) {
        const { signAgent } = await import("./certificates.ts");
        certificate = await signAgent(authorityOf(dir, keys), agentId, tlsKey, lifetimeMs);
      }
      const busKeys = busKeysOf(dir, keys);
      const jwt = (account: Account): string =>
        userJwt(busKeys, {
          account,
          user: { kind: "agent", id: agentId },
          publicKey: request.busKey,
          untilMs: Date.now() + lifetimeMs,
          token,
        });
      return {
        agentId,
        servers: readBusAccess(dir)?.servers ?? [],
        gateways: gateways(),
        busJwt: jwt("bus"),
        blobsJwt: jwt("blobs"),
        certificate,
        lifetimeMs,
        authorities,
        generations: generationsIn(keys),
      };
    },
  };
}
