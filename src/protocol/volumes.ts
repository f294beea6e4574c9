/** Volumes: a user's folders on agents, one for each instance, that outlive instances and jobs. */
import * as z from "zod";
import type { Fields } from "./fields.ts";

export const MAX_VOLUMES_OF_COMPONENT = 16;

/** In lower case, so that no two names share a variable or, on any file system, a folder. */
export const VOLUME_NAME = /^[a-z][a-z0-9_-]{0,62}$/;
export const volumeNameSchema = z.string().regex(VOLUME_NAME);

const index = z.int().nonnegative();

/** One instance's folder. Unless it is new, the task does not start without it. */
export const taskVolumeSchema = z.object({ name: volumeNameSchema, index, isNew: z.boolean() });
export type TaskVolume = z.infer<typeof taskVolumeSchema>;

const volumeFields = {
  name: z.string(),
  user: z.string(),
  job: z.string().nullable().describe("The job that uses it, if one that has not ended does"),
  createdAt: z.iso.datetime({ precision: 3 }),
  /** Where the folder of each instance is. */
  folders: z.array(z.object({ index, agent: z.string() })),
};
export const volumeSchema = z.object(volumeFields);
export interface Volume extends Fields<typeof volumeFields> {}
