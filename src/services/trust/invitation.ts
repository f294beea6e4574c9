/** What `token create --agent` prints: all that a new machine needs, as one word. */
import { createHash } from "node:crypto";
import * as z from "zod";
import { ServiceError } from "../settings/options.ts";

const VERSION = 1;
const CHECK_CHARS = 8;
const FORM = /^allot-join-(\d+)\.([\w-]+)\.(\w+)$/;

const invitationSchema = z.object({
  gateways: z.array(z.url({ protocol: /^https?$/ })).min(1),
  /** In PEM. A cluster without TLS has none. */
  ca: z.string().optional(),
  secret: z.string().regex(/^[!-~]+$/),
});
export type Invitation = z.infer<typeof invitationSchema>;

function checkOf(body: string): string {
  return createHash("sha256").update(body).digest("hex").slice(0, CHECK_CHARS);
}

export function formatInvitation(invitation: Invitation): string {
  const body = Buffer.from(JSON.stringify(invitation)).toString("base64url");
  return `allot-join-${VERSION}.${body}.${checkOf(body)}`;
}

/** A terminal or a mail program may have broken it into lines. No message quotes it. */
export function parseInvitation(text: string, path: string): Invitation {
  const refuse = (problem: string): ServiceError =>
    new ServiceError("usage", `--join-file: ${path} ${problem}`);
  const word = text.replace(/^\s*#.*$/gm, "").replace(/\s+/g, "");
  if (!word.startsWith("allot-join-")) {
    throw refuse('must hold what "allot token create --agent" prints, and nothing else.');
  }
  const [, version, body = "", check] = FORM.exec(word) ?? [];
  if (Number(version) > VERSION) throw refuse("is from a newer allot. Upgrade this one.");
  try {
    if (check === checkOf(body)) {
      return invitationSchema.parse(JSON.parse(Buffer.from(body, "base64url").toString()));
    }
  } catch {
    // Reported below, with every other kind of damage.
  }
  throw refuse("is cut short, altered, or holds more than one token. Copy it again.");
}
