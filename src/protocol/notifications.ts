/** What a master's notifier asks of the batch framework, which keeps all that is to be told. */

import * as z from "zod";
import { needs } from "./capabilities.ts";
import type { NotifyEvent } from "./job-spec.ts";
import type { Job } from "./views.ts";

/** A notifier kills its command after this long. */
export const NOTIFY_TIMEOUT_MS = 30_000;
/** Commands that one notifier runs at once. */
export const MAX_NOTIFYING = 8;

/** `failures` is as it was given, so that a repeated report counts once. */
const reportSchema = z.object({ id: z.int(), failures: z.int(), isDelivered: z.boolean() });
export type Report = z.infer<typeof reportSchema>;

/** Says how earlier ones went, and takes up to `limit` more. */
export const takeNotifications = needs(
  "notifications",
  z.object({
    type: z.literal("takeNotifications"),
    reports: z.array(reportSchema),
    limit: z.int().min(0).max(MAX_NOTIFYING),
  }),
);

export interface Delivery extends Omit<Report, "isDelivered"> {
  readonly event: NotifyEvent;
  /** As it was when that happened. */
  readonly job: Job;
}
