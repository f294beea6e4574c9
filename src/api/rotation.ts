/** The replacement of the cluster's keys, as the API shows it. */
import * as z from "zod";
import { KEY_KINDS, ROTATION_STATES } from "../statecharts/rotation.ts";

const position = {
  generation: z.int().nonnegative().describe("How many rotations have begun"),
  state: z.enum(ROTATION_STATES).describe("steady: none is under way"),
};

export const rotationSchema = z.object({
  key: z.enum(KEY_KINDS),
  ...position,
  behind: z
    .array(z.object({ who: z.string(), problem: z.string().describe("With what to do about it") }))
    .describe("The first 100 of those that have not taken the new key"),
  behindCount: z.int().nonnegative(),
});
export type KeyRotation = z.infer<typeof rotationSchema>;

export const rotateRequestSchema = z.strictObject({
  generation: z
    .int()
    .positive()
    .optional()
    .describe("The rotation to finish, which makes the request safe to repeat"),
  force: z.boolean().optional().describe("Go on without services that do not take the new key"),
});
export type RotateRequest = z.infer<typeof rotateRequestSchema>;

export const ownRotationSchema = z.object({
  ...position,
  problem: z.string().nullable().describe("Why this machine has not caught up with that state"),
  isBusy: z.boolean().optional().describe("It is still at its first try"),
});
export type OwnRotation = z.infer<typeof ownRotationSchema>;

/** From one master to another. `proof` shows that its sender holds the bus's secret. */
export const rotationOrderSchema = z.strictObject({ order: z.string(), proof: z.hex().length(64) });
export type RotationOrder = z.infer<typeof rotationOrderSchema>;
