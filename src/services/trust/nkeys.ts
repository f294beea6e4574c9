/**
 * NATS's keys and signed claims. `@nats-io/nkeys` spells the keys, and Node signs with them: the
 * library's own Ed25519 is JavaScript, which would slow the start of every service, and every join.
 */
import { createHash, createPrivateKey, createPublicKey, sign } from "node:crypto";
import { Prefix } from "@nats-io/nkeys";
import { base32 } from "@nats-io/nkeys/lib/base32.js";
import { Codec } from "@nats-io/nkeys/lib/codec.js";

/** A public key's first letter tells what it is for. */
const PREFIXES = { operator: Prefix.Operator, account: Prefix.Account, user: Prefix.User };
const PKCS8_ED25519 = Buffer.from("302e020100300506032b657004220420", "hex");

export const SEED_BYTES = 32;

export interface Nkey {
  readonly publicKey: string;
  /** In base64url. */
  sign(text: string): string;
}

export function nkeyOf(kind: keyof typeof PREFIXES, seed: Uint8Array): Nkey {
  const der = Buffer.concat([PKCS8_ED25519, seed]);
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const raw = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x ?? "", "base64url");

  return {
    publicKey: Buffer.from(Codec.encode(PREFIXES[kind], raw)).toString(),
    sign: (text) => sign(null, Buffer.from(text), key).toString("base64url"),
  };
}

interface Claims {
  /** The public key that this is about. */
  readonly sub: string;
  readonly name: string;
  /** Both in seconds since 1970. By default, it is issued now. */
  readonly iat?: number;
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
  const hash = createHash("sha512-256").update(JSON.stringify(body)).digest();
  const jti = Buffer.from(base32.encode(hash)).toString();
  const signed = [
    { typ: "JWT", alg: "ed25519-nkey" },
    { jti, ...body },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${issuer.sign(signed)}`;
}
