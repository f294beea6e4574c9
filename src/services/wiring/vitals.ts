/** What a master or a scheduler says of itself for `status`, and whom a folder expects. */
import { X509Certificate } from "node:crypto";
import { hostname } from "node:os";
import type { Member } from "../../api/health.ts";
import { hashOf } from "../../gateway/access/auth.ts";
import type { Deployment, Roster } from "../../gateway/health/survey.ts";
import { orUndefined } from "../../host/system/errors.ts";
import { ROLL_CALL, type Vitals } from "../../protocol/census.ts";
import { refusal } from "../../protocol/requests.ts";
import { idOf } from "../../protocol/tokens.ts";
import { isFilling, roomOf } from "../../runtime/disk-room.ts";
import type { NatsConnection } from "../../runtime/nats/connection.ts";
import type { Bus } from "../../runtime/ports.ts";
import { serveRequests } from "../../runtime/requests.ts";
import { VERSION } from "../../runtime/version.ts";
import { numbered, schedulerNames } from "../settings/apply.ts";
import { readBusAccess, readCa, readCluster, readToken, requireCluster } from "../state/folder.ts";
import type { Exposure } from "./exposure.ts";

/** Returns a function that stops it. */
export function answerRollCalls(
  bus: Bus,
  group: keyof typeof ROLL_CALL,
  vitals: () => Vitals,
): () => void {
  return serveRequests(bus, ROLL_CALL[group], ({ type }) =>
    type === "rollCall" ? { result: vitals() } : refusal("invalid", `${group} cannot ${type}`),
  );
}

type Identity = Pick<Vitals, "name" | "instance" | "isActive">;

export function vitalsOf(dir: string, identity: Identity): Vitals {
  return { ...identity, host: readCluster(dir)?.host ?? hostname(), version: VERSION };
}

/** The folder is read at each call, as masters come and go while this one runs. */
export function deploymentOf(
  dir: string,
  identity: Identity,
  exposure: Exposure,
  connection: NatsConnection | undefined,
): Deployment {
  return {
    roster: () => rosterOf(dir),
    replicas: async () => (connection ? replicasOf(dir, connection) : []),
    own() {
      const room = orUndefined(() => roomOf(dir));
      const pems = [
        ["machine", (exposure.currentTls?.() ?? exposure.tls)?.cert],
        ["authority", readCa(dir)],
      ] as const;
      return {
        ...vitalsOf(dir, identity),
        disk:
          room === undefined || room.totalBytes === Infinity
            ? undefined
            : {
                freeBytes: room.freeBytes,
                totalBytes: room.totalBytes,
                isFilling: isFilling(room),
              },
        certificates: pems.flatMap(([of, pem]) =>
          pem === undefined ? [] : { of, endsAt: Date.parse(new X509Certificate(pem).validTo) },
        ),
      };
    },
  };
}

function hostOf(url: string | undefined): string | null {
  return URL.parse(url ?? "")?.hostname.replace(/^\[|\]$/g, "") || null;
}

function rosterOf(dir: string): Roster {
  const { bus, ownsNats, host, gateways, settings } = requireCluster(dir);
  const masters = Object.entries(gateways).map(([name, url]) => ({ name, host: hostOf(url) }));
  if (host !== undefined && readBusAccess(dir)?.servers.length !== 1) {
    const schedulers = [...new Set(masters.map(({ host }) => host))];
    return {
      kind: "machines",
      masters,
      schedulers: schedulers.map((host) => ({ name: "batch", host })),
    };
  }
  const kind = host !== undefined ? "machines" : bus === "nats" && !ownsNats ? "outside" : "local";
  const schedulers = schedulerNames(settings.masters).map((name) => ({ name, host: host ?? null }));
  return { kind, token: idOf(hashOf(readToken(dir))), masters, schedulers };
}

async function replicasOf(dir: string, connection: NatsConnection): Promise<Member[]> {
  const { listReplicas } = await import("../../runtime/nats/replicas.ts");
  // `init` names its servers in the order of their addresses. Others name their own.
  const servers = requireCluster(dir).host === undefined ? [] : (readBusAccess(dir)?.servers ?? []);
  const names = numbered("nats", servers.length || Number(!connection.info?.cluster));
  const replicas = await listReplicas(connection, "allot_journal_registry", names);
  return replicas.map(({ name, state, version }) => ({
    name,
    host: hostOf(servers[names.indexOf(name)]),
    state,
    version,
  }));
}
