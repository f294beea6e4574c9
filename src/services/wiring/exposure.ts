/** Where a master's APIs listen, and whether that is safe. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { statSync } from "node:fs";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import type { ListenOptions } from "../../gateway/http/listener.ts";
import { isLoopback, LOOPBACK } from "../../host/images/network.ts";
import { CERTIFICATE_NOTICE_MS } from "../../protocol/census.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import type { Logger } from "../../runtime/log.ts";
import { type MasterOptions, ServiceError } from "../settings/options.ts";
import { readCa, readPem } from "../state/folder.ts";

const DAY_MS = 86_400_000;

export type Exposure = Pick<ListenOptions, "host" | "advertise" | "tls" | "currentTls">;

/** Refuses what would open the cluster to a network by mistake. */
export function exposureOf(dir: string, options: MasterOptions): Exposure {
  const { listen = LOOPBACK } = options;
  const tls = readCa(dir) ? readTls(dir) : undefined;
  const currentTls = tls && followTls(dir, tls);
  if (isLoopback(listen)) return { host: listen, tls, currentTls };
  if (!tls && !options.allowPlaintext) {
    throw new ServiceError(
      "usage",
      `--listen ${listen}: tokens would cross the network in the clear. ` +
        'For TLS, make the cluster with "allot init"; or give --allow-plaintext.',
    );
  }
  if (options.mesosPort !== undefined && options.mesosNoAuth && !options.allowAnonymous) {
    throw new ServiceError(
      "usage",
      `--mesos-no-auth: on ${listen}, it makes an admin of all who can reach this machine. ` +
        "If you mean that, add --allow-anonymous.",
    );
  }
  const isEverywhere = listen === "0.0.0.0" || listen === "::";
  const advertise = options.host ?? (isEverywhere ? hostname() : listen);
  if (tls) checkCovers(new X509Certificate(tls.cert), advertise);
  return { host: listen, advertise, tls, currentTls };
}

type Tls = NonNullable<Exposure["tls"]>;

function readTls(dir: string): Tls {
  return { cert: readPem(dir, "cert.pem"), key: readPem(dir, "cert.key") };
}

/** A renewal or a rotation replaces the files. While they are damaged or at odds, the last pair serves. */
function followTls(dir: string, first: Tls): () => Tls {
  let tls = first;
  let readAt: number | undefined;
  const look = (): void => {
    const { ctimeMs } = statSync(join(dir, "cert.pem"));
    if (ctimeMs === readAt) return;
    const pair = readTls(dir);
    if (!new X509Certificate(pair.cert).checkPrivateKey(createPrivateKey(pair.key))) return;
    [tls, readAt] = [pair, ctimeMs];
  };
  return () => {
    unlessItThrows(look);
    return tls;
  };
}

/** The address goes into join files, and every client would refuse one that is not certified. */
function checkCovers(certificate: X509Certificate, host: string): void {
  if (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) return;
  throw new ServiceError(
    "usage",
    `--host: this machine's certificate is not for ${host}, but ${certificate.subjectAltName}.`,
  );
}

/** Warns each day, once the certificate's end is near. Returns a function that stops it. */
export function watchExpiry({ tls, currentTls }: Exposure, log: Logger): () => void {
  if (!tls) return () => {};
  const look = (): void => {
    const end = new Date(new X509Certificate((currentTls?.() ?? tls).cert).validTo);
    if (end.getTime() - Date.now() > CERTIFICATE_NOTICE_MS) return;
    log.warn({ validUntil: end.toISOString() }, 'its certificate is ending: run "allot renew"');
  };
  look();
  const timer = setInterval(look, DAY_MS).unref();
  return () => clearInterval(timer);
}
