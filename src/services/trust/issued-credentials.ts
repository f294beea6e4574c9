/** What a joined agent was last given. The agent renews it, and its executor reads it when it must. */
import { join } from "node:path";
import type { Stored } from "../../protocol/stored-format.ts";
import { readStored, writeStored } from "../state/folder.ts";
import { issuedFormat } from "../state/formats.ts";

export type IssuedCredentials = Stored<typeof issuedFormat>;

export function readIssuedCredentials(agentDir: string): IssuedCredentials | undefined {
  return readStored(join(agentDir, "pass.json"), issuedFormat);
}

/** In PEM: whom the agent trusts. Undefined without TLS. */
export function authoritiesOf({ authorities, ca }: IssuedCredentials): string | undefined {
  return authorities ?? ca;
}

export function writeIssuedCredentials(agentDir: string, issued: IssuedCredentials): void {
  writeStored(join(agentDir, "pass.json"), issuedFormat, issued);
}
