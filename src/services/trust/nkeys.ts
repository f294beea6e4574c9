/**
 * NATS's keys and signed claims. Its own libraries compute Ed25519 in JavaScript, which would add
 * tens of milliseconds to the start of every service, and to every join.
 */
import { createHash, createPrivateKey, createPublicKey, sign } from "node:crypto";

/** A public key's first letter tells what it is for. */
const PREFIXES = { operator: 14 << 3, account: 0, user: 20 << 3 } as const;
const PKCS8_ED25519 = Buffer.from("302e020100300506032b657004220420", "hex");
const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
export const SEED_BYTES = 32;

export interface Nkey {
  readonly publicKey: string;
  /** In base64url. */
  sign(text: string): string;
}

function base32(bytes: Uint8Array): string {
  const bits = Array.from(bytes, (byte) => byte.toString(2).padStart(8, "0")).join("");
  return bits.replace(/.{1,5}/g, (five) => BASE32.charAt(Number.parseInt(five.padEnd(5, "0"), 2)));
}

/** CRC-16/XMODEM, low byte first. */
function checksum(bytes: Uint8Array): Uint8Array {
  let crc = 0;
  for (const byte of bytes) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return Uint8Array.of(crc & 0xff, crc >> 8);
}

export function nkeyOf(kind: keyof typeof PREFIXES, seed: Uint8Array): Nkey {
  const der = Buffer.concat([PKCS8_ED25519, seed]);
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const raw = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x ?? "", "base64url");
  const labelled = Buffer.concat([Uint8Array.of(PREFIXES[kind]), raw]);
  return {
    publicKey: base32(Buffer.concat([labelled, checksum(labelled)])),
    sign: (text) => sign(null, Buffer.from(text), key).toString("base64url"),
  };
}

interface Claims {
  /** The public key that this is about. */
  readonly sub: string;
  readonly name: string;
  /** In seconds since 1970. */
  readonly exp?: number | undefined;
  readonly nats: { readonly type: keyof typeof PREFIXES; readonly [claim: string]: unknown };
}

export function issueJwt(issuer: Nkey, claims: Claims): string {
  const body = {
    iat: Math.floor(Date.now() / 1000),
    iss: issuer.publicKey,
    ...claims,
    nats: { ...claims.nats, version: 2 },
  };
  const jti = base32(createHash("sha512-256").update(JSON.stringify(body)).digest());
  const signed = [
    { typ: "JWT", alg: "ed25519-nkey" },
    { jti, ...body },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${issuer.sign(signed)}`;
}
