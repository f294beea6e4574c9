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
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** In PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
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

export async function newAuthority(): Promise<KeyPair> {
  const key = newTlsKey();
  const subject = `CN=allot cluster ${randomBytes(4).toString("hex")}`;
  const cert = await issue(subject, key, {
    subject,
    publicKey: publicKeyOf(key),
    lifetimeMs: AUTHORITY_LIFETIME_MS,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  return { cert, key };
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

function signedBy({ cert, key }: KeyPair, order: Order): Promise<string> {
  return issue(new x509.X509Certificate(cert).subject, key, order);
}

/** For the API and NATS. Only these serve as a client's too, which is what opens a NATS route. */
export function signMachine(authority: KeyPair, host: string, key: string): Promise<string> {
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
  authority: KeyPair,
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
