/**
 * A loan lets a task, the borrower, run on CPUs that are held for other work. It is frozen whenever
 * they are wanted, until its own turn in the queue comes and the loan ends.
 */
import * as z from "zod";

const count = z.int().nonnegative();

export const outgrowthSchema = z.object({
  /** In the units of `resources.mem`. */
  usedMem: count,
  /** Borrowers hold more than is still free on the machine, so a larger allowance would not help. */
  isShort: z.boolean(),
});
export type Outgrowth = z.infer<typeof outgrowthSchema>;

export const loanSchema = z.object({
  /** Rises with each order to resume, which makes void what the executor said before it. */
  turn: count,
  /** The memory that is booked for a borrower that reserved none. */
  allowance: count.optional(),
  /** Its executor has frozen it, as it came near that. */
  outgrown: outgrowthSchema.optional(),
  /** What a new leader needs to give it its place in the queue. The time is a wall time. */
  place: z.object({
    submittedAt: z.number(),
    deferralMs: z.number(),
    user: z.string().optional(),
    order: z.number().optional(),
    priority: z.int().optional(),
  }),
});
export type Loan = z.infer<typeof loanSchema>;

/** The rest of an allowance is for what a borrower takes before the freeze reaches it. */
export function freezesAt(allowance: number): number {
  return 0.75 * allowance;
}

/** The `reason` in the news of a borrower that has not ended. */
export const LOAN_REASONS = ["borrows", "outgrown"] as const;
export type LoanReason = (typeof LOAN_REASONS)[number];
