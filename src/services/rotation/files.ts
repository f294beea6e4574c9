/** Brings the files that NATS, gateways and clients read in line with keys.json. Safe to repeat. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { statSync } from "node:fs";
import { join } from "node:path";
import { unlessItThrows } from "../../protocol/errors.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { readIfPresent } from "../../runtime/stored.ts";
import { readPem, requireCluster } from "../state/folder.ts";
import { withLock } from "../state/processes.ts";
import {
  type AccountClaim,
  accountClaims,
  operatorLine,
  preloadLines,
  prepareSigners,
} from "../trust/accounts.ts";
import { newTlsKey } from "../trust/agent-keys.ts";
import type { Authority } from "../trust/certificates.ts";
import {
  authorityOf,
  busKeysOf,
  readKeys,
  trustedAuthorities,
  writeAgentTokens,
} from "../trust/key-files.ts";

const OPERATOR = /^operator: .*$/m;
const PRELOAD = /^resolver_preload \{$[\s\S]*?^\}/m;

/** A file that is right keeps its time, by which a master tells whether NATS has read it. */
function update(dir: string, name: string, text: string): void {
  const path = join(dir, name);
  if (readIfPresent(path) === text) return;
  replaceFileSync(path, text, { owner: statSync(path, { throwIfNoEntry: false }) });
}

function isCertifiedBy(dir: string, { cert }: Authority): boolean {
  const check = (): boolean => {
    const own = new X509Certificate(readPem(dir, "cert.pem"));
    const key = createPrivateKey(readPem(dir, "cert.key"));
    return own.verify(new X509Certificate(cert).publicKey) && own.checkPrivateKey(key);
  };
  return unlessItThrows(check) === true;
}

/** Also before a start, as a crash may have left cert.pem and cert.key at odds. */
export async function writeCertificates(dir: string): Promise<void> {
  if (readKeys(dir).ca === undefined) return;
  const { signMachine } = await import("../trust/certificates.ts");
  await withLock(dir, "files", async () => {
    const authority = authorityOf(dir);
    update(dir, "ca.pem", trustedAuthorities(dir) as string);
    update(dir, "ca.key", authority.key);
    if (isCertifiedBy(dir, authority)) return;
    // The machine's key lay beside the old authority's, and so is taken to have leaked with it.
    const key = newTlsKey();
    const cert = await signMachine(authority, requireCluster(dir).host as string, key);
    update(dir, "cert.key", key);
    update(dir, "cert.pem", cert);
  });
}

/** Only the accounts' lines of nats.conf change. Returns what they now say. */
export async function writeAccounts(
  dir: string,
  tokens: readonly string[],
): Promise<AccountClaim[]> {
  await prepareSigners(busKeysOf(dir), tokens);
  return withLock(dir, "files", () => {
    const stored = readKeys(dir);
    const keys = busKeysOf(dir, stored);
    const claims = accountClaims(keys, tokens);
    let text = readIfPresent(join(dir, "nats.conf")) ?? "";
    if (!OPERATOR.test(text) || !PRELOAD.test(text)) {
      throw new Error(`${dir}/nats.conf lacks the operator and accounts that allot wrote into it`);
    }
    text = text.replace(PRELOAD, () => preloadLines(claims).join("\n"));
    // A server reloads no file with another operator, so the first release's stays while it may.
    if (stored.bus) text = text.replace(OPERATOR, () => operatorLine(keys.first));
    writeAgentTokens(dir, tokens);
    update(dir, "nats.conf", text);
    return claims;
  });
}
