/** Makes certificates. The library is large, so this is loaded only by those who sign. */
import "reflect-metadata";
import { createPrivateKey, createPublicKey, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import { agentTlsName } from "../../host/images/network.ts";
import { newTlsKey } from "./agent-keys.ts";

const DAY_MS = 86_400_000;
export const AUTHORITY_LIFETIME_MS = 20 * 365 * DAY_MS;
/** Some browsers refuse a server's certificate that lasts more than 825 days. */
const MACHINE_LIFETIME_MS = 2 * 365 * DAY_MS;
/** For machines whose clocks are behind. */
const BACKDATED_MS = DAY_MS;
/** A ca.pem or a join file serves through this many rotations. */
const MAX_LINKS = 8;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** In PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Authority extends KeyPair {
  /** Its certificate as the authority before it signed it, that one's likewise, and so on. */
  readonly links?: readonly string[] | undefined;
}

function signingKeyOf(pem: string): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(pem).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", der, ALGORITHM, false, ["sign"]);
}

function publicKeyOf(pem: string): Buffer {
  return createPublicKey(pem).export({ type: "spki", format: "der" });
}

interface Order {
  readonly subject: string;
  /** As SPKI. */
  readonly publicKey: Uint8Array;
  readonly lifetimeMs: number;
  readonly extensions: readonly x509.Extension[];
}

async function issue(issuer: string, issuerKey: string, order: Order): Promise<string> {
  const publicKey = new x509.PublicKey(new Uint8Array(order.publicKey));
  const signer = new x509.PublicKey(new Uint8Array(publicKeyOf(issuerKey)));
  const certificate = await x509.X509CertificateGenerator.create({
    subject: order.subject,
    issuer,
    notBefore: new Date(Date.now() - BACKDATED_MS),
    notAfter: new Date(Date.now() + order.lifetimeMs),
    signingAlgorithm: ALGORITHM,
    publicKey,
    signingKey: await signingKeyOf(issuerKey),
    extensions: [
      ...order.extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(signer),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}

function authorityOrder(subject: string, key: string): Order {
  return {
    subject,
    publicKey: publicKeyOf(key),
    lifetimeMs: AUTHORITY_LIFETIME_MS,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  };
}

export async function newAuthority(): Promise<KeyPair> {
  const key = newTlsKey();
  const subject = `CN=allot cluster ${randomBytes(4).toString("hex")}`;
  return { cert: await issue(subject, key, authorityOrder(subject, key)), key };
}

/**
 * The old authority vouches for it, so whoever trusts only the old one still knows the masters. It
 * keeps the name: the first release's authorities allow no other beneath them, and a certificate
 * of the same name does not count as one (RFC 5280, 4.2.1.9).
 */
export async function nextAuthority(old: Authority): Promise<Authority> {
  const key = newTlsKey();
  const { subject } = new x509.X509Certificate(old.cert);
  const order = authorityOrder(subject, key);
  const links = [await issue(subject, old.key, order), ...(old.links ?? [])].slice(0, MAX_LINKS);
  return { cert: await issue(subject, key, order), key, links };
}

function leaf(names: readonly string[], uses: x509.ExtendedKeyUsage[]): x509.Extension[] {
  return [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension(uses),
    new x509.SubjectAlternativeNameExtension(
      [...new Set(names)].map((value) => ({ type: isIP(value) ? "ip" : "dns", value })),
    ),
  ];
}

async function signedBy({ cert, key, links = [] }: Authority, order: Order): Promise<string> {
  return [await issue(new x509.X509Certificate(cert).subject, key, order), ...links].join("");
}

/** For the API and NATS. Only these serve as a client's too, which is what opens a NATS route. */
export function signMachine(authority: Authority, host: string, key: string): Promise<string> {
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  return signedBy(authority, {
    subject: "CN=allot master",
    publicKey: publicKeyOf(key),
    lifetimeMs: MACHINE_LIFETIME_MS,
    extensions: leaf([host, "localhost", "127.0.0.1"], [serverAuth, clientAuth]),
  });
}

/** It names no host, so an agent cannot pass for a gateway or a NATS server. */
export function signAgent(
  authority: Authority,
  agentId: string,
  publicKey: Uint8Array,
  lifetimeMs: number,
): Promise<string> {
  return signedBy(authority, {
    subject: "CN=allot agent",
    publicKey,
    lifetimeMs,
    extensions: leaf([agentTlsName(agentId)], [x509.ExtendedKeyUsage.serverAuth]),
  });
}
