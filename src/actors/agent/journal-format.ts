/** An agent's journal, as it is on its disk. */
import * as z from "zod";
import { StoredFormat } from "../../protocol/stored-format.ts";

const NAME = "the agent's journal";
const number = z.number();

const updateV1 = z.object({
  task: z.string(),
  state: z.enum([
    ...(["running", "ready", "suspended", "quiesced"] as const),
    ...(["succeeded", "failed", "cancelled", "preempted", "dropped", "lost"] as const),
  ]),
  reason: z.string().optional(),
  message: z.string().optional(),
  exitCode: number.optional(),
  startedAt: number.optional(),
  endedAt: number.optional(),
  ranMs: number.optional(),
  suspensions: number.optional(),
  pauses: z.array(number).optional(),
  checkpoint: z.string().optional(),
  stdoutBytes: number.optional(),
  stderrBytes: number.optional(),
  cpuMs: number.optional(),
  peakMemBytes: number.optional(),
  gpu: z.object({ busyMs: number, peakMiB: number, heldMiB: number }).partial().optional(),
});

const attemptV1 = z.object({
  framework: z.string(),
  id: z.string(),
  update: updateV1.optional(),
  /** Why it has to be stopped. */
  doom: z
    .object({ state: z.enum(["preempted", "cancelled", "lost"]), reason: z.string() })
    .optional(),
});
export type StoredAttempt = z.infer<typeof attemptV1>;

export const agentRecordFormat = StoredFormat.of(
  NAME,
  z.discriminatedUnion("type", [
    z.object({ type: z.literal("started"), incarnation: number }),
    z.object({ type: z.literal("joined"), epoch: number, life: number }),
    /** `forgotten` rides along, as forgetting late does no harm and saves a write. */
    z.object({
      type: z.literal("launched"),
      framework: z.string(),
      tasks: z.array(z.string()),
      forgotten: z.array(z.string()),
    }),
    /** The executor is gone, so these outcomes have no other keeper. */
    z.object({ type: z.literal("orphaned"), generation: number, tasks: z.array(attemptV1) }),
  ]),
);

export const agentSnapshotFormat = StoredFormat.of(
  NAME,
  z.object({
    incarnation: number,
    generation: number,
    epoch: number,
    life: number,
    tasks: z.array(attemptV1),
  }),
);
