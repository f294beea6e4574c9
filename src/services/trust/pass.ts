/** What a joined agent was last given. The agent renews it, and its executor reads it when it must. */
import { join } from "node:path";
import * as z from "zod";
import { admissionSchema } from "../../protocol/joining.ts";
import { readStored, writeStored } from "../state/folder.ts";

const passSchema = admissionSchema.extend({
  ca: z.string().optional(),
  /** By this machine's clock. */
  untilMs: z.number(),
});
export type Pass = z.infer<typeof passSchema>;

export function readPass(agentDir: string): Pass | undefined {
  return readStored(join(agentDir, "pass.json"), passSchema);
}

export function writePass(agentDir: string, pass: Pass): void {
  writeStored(join(agentDir, "pass.json"), pass);
}
