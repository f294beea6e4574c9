/** The note of a growth that has begun. It is on all three machines, until each has played its part. */
import { join } from "node:path";
import * as z from "zod";
import { type Stored, StoredFormat } from "../../protocol/stored-format.ts";
import { privateFolder, readStored, writeStored } from "../state/folder.ts";

export const growthPlanFormat = StoredFormat.of(
  "the plan of a growth",
  z.object({
    /** The head's is the first. */
    hosts: z.array(z.string()).length(3),
    routePort: z.number(),
    /** Set before it stops services that `allot up` started, which nobody else would start again. */
    restarts: z.boolean().optional(),
  }),
);
export type Plan = Stored<typeof growthPlanFormat>;

/** Holds the plan, and the folders of new machines. */
export function growthFolder(dir: string): string {
  return join(dir, "grow");
}

export function readPlan(dir: string): Plan | undefined {
  return readStored(join(growthFolder(dir), "plan.json"), growthPlanFormat);
}

export function writePlan(dir: string, plan: Plan): void {
  writeStored(join(privateFolder(dir, "grow"), "plan.json"), growthPlanFormat, plan);
}
