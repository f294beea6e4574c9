/** The part of `status` that says who runs the cluster, and what needs an admin. */
import * as z from "zod";
import type { Fields } from "../protocol/fields.ts";

const text = z.string();
const version = text.nullable().describe("A release, then + and its build. Null if unknown");

export const WARNING_CODES = [
  "no-leader",
  "no-scheduler",
  "master-missing",
  "scheduler-missing",
  "replica-missing",
  "agents-silent",
  "agents-unhealthy",
  "disk-filling",
  "certificate-ending",
  "mixed-versions",
] as const;

const warningFields = {
  code: z.enum(WARNING_CODES),
  /** What is wrong, and what to do about it. */
  message: text,
};
export interface Warning extends Fields<typeof warningFields> {}

const memberFields = {
  name: text,
  host: text.nullable(),
  /**
   * A master is `leading` or `standby`, a scheduler `active` or `standby`, and a NATS server
   * `current` or `behind`. Any of them may be `missing`.
   */
  state: z.enum(["leading", "active", "standby", "current", "behind", "missing"]),
  version,
};
/** A master, a scheduler of the batch framework, or a NATS server. */
export interface Member extends Fields<typeof memberFields> {}

const members = z.array<z.ZodType<Member>>(z.object(memberFields));

export const healthFields = {
  masters: members,
  schedulers: members,
  /** The NATS servers that store the cluster's state. An embedded cluster has none. */
  replicas: members,
  /** How many of each service run each version. */
  versions: z.array(
    z.object({
      service: z.enum(["master", "scheduler", "agent", "executor"]),
      version: text,
      count: z.int().nonnegative(),
    }),
  ),
  /** Empty if all is well. The gravest come first. */
  warnings: z.array<z.ZodType<Warning>>(z.object(warningFields)),
};
export interface Health extends Fields<typeof healthFields> {}
