/** Where a master's APIs listen, and whether that is safe. */
import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { hostname } from "node:os";
import type { ListenOptions } from "../../gateway/http/listener.ts";
import { isLoopback, LOOPBACK } from "../../host/images/network.ts";
import { CERTIFICATE_NOTICE_MS } from "../../protocol/census.ts";
import type { Logger } from "../../runtime/log.ts";
import { type MasterOptions, ServiceError } from "../settings/options.ts";
import { readCa, readPem } from "../state/folder.ts";

const DAY_MS = 86_400_000;

export type Exposure = Pick<ListenOptions, "host" | "advertise" | "tls">;

/** Refuses what would open the cluster to a network by mistake. */
export function exposureOf(dir: string, options: MasterOptions): Exposure {
  const { listen = LOOPBACK } = options;
  const tls = readCa(dir)
    ? { cert: readPem(dir, "cert.pem"), key: readPem(dir, "cert.key") }
    : undefined;
  if (isLoopback(listen)) return { host: listen, tls };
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
  return { host: listen, advertise, tls };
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
export function watchExpiry({ tls }: Exposure, log: Logger): () => void {
  if (!tls) return () => {};
  const end = new Date(new X509Certificate(tls.cert).validTo);
  const look = (): void => {
    if (end.getTime() - Date.now() > CERTIFICATE_NOTICE_MS) return;
    log.warn({ validUntil: end.toISOString() }, 'its certificate is ending: run "allot renew"');
  };
  look();
  const timer = setInterval(look, DAY_MS).unref();
  return () => clearInterval(timer);
}
