/** What has happened under this leader, for monitoring. No decision reads them. */
import type { Way } from "../../protocol/slot.ts";

export interface Counters {
  offersMade: number;
  /** By how they ended. An offer whose accept was refused counts as declined. */
  readonly offersEnded: Record<"accepted" | "declined" | "rescinded" | "expired", number>;
  /** Slots told to make way, for a claim or a drain. */
  readonly preemptions: Record<Way, number>;
  agentsLost: number;
  /** Not understood by their receiver, on any link from a framework to an executor. */
  messagesRefused: number;
}

export function createCounters(): Counters {
  return {
    offersMade: 0,
    offersEnded: { accepted: 0, declined: 0, rescinded: 0, expired: 0 },
    preemptions: { suspend: 0, checkpoint: 0, requeue: 0 },
    agentsLost: 0,
    messagesRefused: 0,
  };
}
