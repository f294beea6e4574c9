/** What a joined agent was last given. The agent renews it, and its executor reads it when it must. */
import { join } from "node:path";
import * as z from "zod";
import { admissionSchema } from "../../protocol/joining.ts";
import { readStored, writeStored } from "../state/folder.ts";

const issuedSchema = admissionSchema.extend({
  ca: z.string().optional(),
  /** By this machine's clock. */
  untilMs: z.number(),
});
export type IssuedCredentials = z.infer<typeof issuedSchema>;

export function readIssuedCredentials(agentDir: string): IssuedCredentials | undefined {
  return readStored(join(agentDir, "pass.json"), issuedSchema);
}

export function writeIssuedCredentials(agentDir: string, issued: IssuedCredentials): void {
  writeStored(join(agentDir, "pass.json"), issued);
}
