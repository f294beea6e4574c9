/**
 * An executor checks in with the leader for a permit to go on, and polls the voters when none comes.
 * See "One copy" in docs/guarantees.md. Each frame stands alone: any may be lost, repeated or late.
 */
import * as z from "zod";
import { type Address, isAddress } from "./address.ts";
import { taskIdSchema, updateSchema } from "./slot.ts";

export const MAX_VOTERS = 5;
/** Of reports in a check-in, and of kills in a permit. */
export const MAX_RELAYED = 1000;

/** Every time in this protocol is a number of ticks, of which `--agent-lost-after` has `lost`. */
export const TICKS = {
  lost: 20,
  /** Between the check-ins of an executor that is no voter. A voter checks in at every tick. */
  checkIn: 4,
  /** A voter with no permit this new hears no leader. */
  silence: 3,
  /** After an outage it still votes so for this long, as others may take longer to reconnect. */
  recovery: 12,
  /** An executor whose permit is this old polls the voters. */
  poll: 5,
  /** And at this age it freezes its tasks. */
  permit: 12,
  /** A leader replaces tasks once no permit can have been renewed for this long. */
  wait: 15,
  /** A leader gives permits for this long after it last wrote to the registry. */
  office: 2,
  /** A voter that has not checked in for this long is replaced. */
  voterAway: 6,
} as const;

/** So many voters keep an executor going. A leader needs enough of them to leave fewer. */
export function majorityOf(voters: number): number {
  return Math.floor(voters / 2) + 1;
}

const count = z.int().nonnegative();
const peer = z.custom<Address>((value) => isAddress(value) && value.startsWith("peer."));

/** Made by the executor that asks, and echoed in the answer. The time is on its own clock. */
const stamp = z.object({ number: count, atMs: z.number() });
export type Stamp = z.infer<typeof stamp>;

/** A set of voters. It never changes: the leader makes another. */
const panel = z.object({
  id: count,
  tickMs: z.number().positive(),
  voters: z.array(peer).max(MAX_VOTERS),
});
export type Panel = z.infer<typeof panel>;

export const PERMIT_FRAMES = [
  z.object({
    type: z.literal("checkIn"),
    stamp,
    generation: count,
    /** Its agent's, as of the tasks that it has. */
    life: count,
    /** Where it answers polls, if it does. */
    peer: peer.optional(),
    /** The panel that it goes by, and the latest that it was offered. */
    panel: count.optional(),
    offered: count.optional(),
    /** From its latest permit, to show that this was sent after that. */
    receipt: z.string().max(100).optional(),
    /** How often it has voted that there is no leader. */
    votes: count,
    /** While the leader cannot reach its agent: its open slots, and the latest news of attempts. */
    work: z
      .object({
        slots: z.array(z.string()),
        reports: z.array(z.object({ framework: z.string(), update: updateSchema })),
        /** All that it knows of, by `keyOf`. Only if it has no session on which another could come. */
        attempts: z.array(z.string()).optional(),
      })
      .optional(),
  }),
  z.object({
    type: z.literal("permit"),
    stamp,
    receipt: z.string().max(100),
    tickMs: z.number().positive(),
    isVoter: z.boolean(),
    /** One that is new to it; null if the cluster has too few agents for any. */
    panel: panel.nullable().optional(),
    /** While the leader cannot reach its agent: what to stop. */
    orders: z
      .object({
        kills: z.array(z.object({ framework: z.string(), task: taskIdSchema })),
        removedFrameworks: z.array(z.string()),
      })
      .optional(),
  }),
  /** In place of a permit: the tasks of that life of its agent were given up. */
  z.object({ type: z.literal("givenUp"), life: count }),
  z.object({ type: z.literal("poll"), stamp }),
  z.object({ type: z.literal("vote"), stamp, isLeaderless: z.boolean() }),
] as const;
