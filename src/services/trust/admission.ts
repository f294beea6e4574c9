/** The masters' side of joining. They keep no record of it: any of them can renew credentials. */
import { createPublicKey } from "node:crypto";
import { InputError } from "../../job-file/errors.ts";
import type { Joining } from "../../protocol/joining.ts";
import { readBusAccess, readCa, readPem, requireCluster } from "../state/folder.ts";
import { type Account, userJwt } from "./accounts.ts";
import { agentIdOf } from "./agent-keys.ts";
import { formatInvitation } from "./invitation.ts";

const DEFAULT_LIFETIME_MS = 24 * 3_600_000;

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

/** Undefined unless the cluster's own secret opens its bus. */
export function joiningFor(dir: string, lifetimeMs = DEFAULT_LIFETIME_MS): Joining | undefined {
  const { secret, servers = [] } = readBusAccess(dir) ?? {};
  if (secret === undefined) return undefined;
  const ca = readCa(dir);
  const gateways = (): string[] => Object.values(requireCluster(dir).gateways);
  return {
    invitation: (token) => formatInvitation({ gateways: gateways(), ca, secret: token }),
    async admit(request) {
      const tlsKey = checkedKey(request.tlsKey);
      const agentId = agentIdOf(request);
      let certificate: string | undefined;
      if (ca) {
        const { signAgent } = await import("./certificates.ts");
        const authority = { cert: ca, key: readPem(dir, "ca.key") };
        certificate = await signAgent(authority, agentId, tlsKey, lifetimeMs);
      }
      const jwt = (account: Account): string =>
        userJwt(secret, {
          account,
          user: { kind: "agent", id: agentId },
          publicKey: request.busKey,
          untilMs: Date.now() + lifetimeMs,
        });
      const jwts = { busJwt: jwt("bus"), blobsJwt: jwt("blobs") };
      return { agentId, servers, gateways: gateways(), ...jwts, certificate, lifetimeMs };
    },
  };
}
