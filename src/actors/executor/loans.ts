/** Keeps a borrower within the memory that the master has booked for it. */
import type { Loan, Outgrowth } from "../../protocol/loans.ts";
import type { ExecutorMessage } from "../../protocol/messages.ts";
import { outgrownChange, slotChange } from "../../statecharts/slot.ts";
import { post } from "../link/dialer.ts";
import type { Turn } from "../turn.ts";
import { allowMemory, move } from "./attempts.ts";
import type { Attempt, ExecutorState, SlotRunner } from "./state.ts";

/** It freezes first and asks afterwards, so that the bound holds with no master in reach. */
export function freezeOutgrown(
  turn: Turn,
  state: ExecutorState,
  attempt: Attempt,
  { usedMem, isShort }: Outgrowth,
): void {
  const { runner } = attempt;
  const { key, loan } = runner.slot;
  if (loan === undefined || attempt.state !== "running") return;
  const report = { type: "outgrown", slot: key, turn: loan.turn, usedMem, isShort } as const;
  runner.slot = { ...runner.slot, ...outgrownChange(runner.slot, report) };
  move(turn, state, attempt, "suspend");
  post(state.dialer, report satisfies ExecutorMessage);
}

/** Without a loan, the slot's CPUs are its own from now on. */
export function resume(turn: Turn, state: ExecutorState, runner: SlotRunner, loan?: Loan): void {
  const { current, slot } = runner;
  runner.slot = { ...slot, ...slotChange(slot, "resume"), loan };
  if (current === null) return;
  if (slot.loan !== undefined && current.state !== "queued") allowMemory(turn, current);
  // The chart has one that runs already reported anew.
  const isNews = current.state === "running" && slot.loan !== undefined;
  move(turn, state, current, isNews ? "ready" : "resume");
}
