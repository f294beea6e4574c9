/** The tasks of many jobs at once, for commands that list a queue or its history. */
import * as z from "zod";
import { jobSchema, reasonSchema, taskSchema } from "./views.ts";

const count = z.int().nonnegative();
const indices = z.array(z.tuple([count, count, count])).describe("Each is first, last and step");

const listedArraySchema = z.object({
  indices,
  maxRunning: count.optional(),
  firstTaskId: count.optional().describe("Of a Slurm array, whose tasks have ids in a row"),
  /** These have never started, and are left out of `tasks`. */
  pending: indices,
  cancelled: indices,
});
export type ListedArray = z.infer<typeof listedArraySchema>;

const listedJobSchema = z.object({
  job: jobSchema,
  /** What keeps its tasks waiting, apart from room. */
  reasons: z.array(reasonSchema),
  tasks: z.array(taskSchema),
  array: listedArraySchema.optional().describe("Only an array may go on over several pages"),
  /** Of its first component. */
  cwd: z.string().optional(),
  slurmOptions: z.record(z.string(), z.string()).optional(),
});
export type ListedJob = z.infer<typeof listedJobSchema>;

export const queuePageSchema = z.object({
  jobs: z.array(listedJobSchema),
  /** Set while there may be more, even if this page is empty. */
  cursor: z.string().nullable(),
});
export type QueuePage = z.infer<typeof queuePageSchema>;
