import * as z from "zod";
import type { Fields } from "../protocol/fields.ts";

const names = z.array(z.string());

const fields = {
  name: z.string(),
  tokens: names.describe("The ids of those that were revoked"),
  schedules: names.describe("Those that were removed"),
  cancelled: z.int().nonnegative().describe("How many jobs and services"),
  frameworks: names.describe("The ids of those that were stopped"),
  /** Their data, which stays until it is deleted by name. */
  kept: z.object({ secrets: names, volumes: names, images: names }),
  /** What they may still know or hold, for an admin to judge. */
  warnings: names,
};
export const removedUserSchema = z.object(fields);
export interface RemovedUser extends Fields<typeof fields> {}
