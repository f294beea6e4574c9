/** What `token create --agent` prints: all that a new machine needs, as one word. */
import { createHash } from "node:crypto";
import { NewerFormat, type Stored } from "../../protocol/stored-format.ts";
import { ServiceError } from "../settings/options.ts";
import { joinFileFormat } from "../state/formats.ts";

const CHECK_CHARS = 8;
const FORM = /^allot-join-(\d+)\.([\w-]+)\.(\w+)$/;

export type Invitation = Stored<typeof joinFileFormat>;

function checkOf(body: string): string {
  return createHash("sha256").update(body).digest("hex").slice(0, CHECK_CHARS);
}

export function formatInvitation(invitation: Invitation): string {
  const { version, ...fields } = joinFileFormat.write(invitation) as { version: number };
  const body = Buffer.from(JSON.stringify(fields)).toString("base64url");
  return `allot-join-${version}.${body}.${checkOf(body)}`;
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
  try {
    const text = check === checkOf(body) ? Buffer.from(body, "base64url").toString() : "null";
    return joinFileFormat.readVersion(Number(version), JSON.parse(text));
  } catch (error) {
    if (error instanceof NewerFormat) throw refuse("is from a newer allot. Upgrade this one.");
  }
  throw refuse("is cut short, altered, or holds more than one token. Copy it again.");
}
