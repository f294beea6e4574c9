/** What the routes for files answer. */
import * as z from "zod";

const count = z.int().nonnegative();

export const sentSchema = z.object({ digest: z.string().describe("What a job's `send` names") });

export const collectedSchema = z.object({
  job: z.string(),
  /** In order of component and index. */
  tasks: z.array(
    z.object({ component: z.string(), index: count, bytes: count.describe("Of its tar") }),
  ),
});
export type Collected = z.infer<typeof collectedSchema>;
