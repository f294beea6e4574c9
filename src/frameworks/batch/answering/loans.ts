/** What users are told of a job's tasks that borrow. */
import type * as view from "../../../protocol/views.ts";
import type { Job } from "../state/job.ts";

export function showLoans({ live }: Job): Pick<view.Job, "borrowing"> {
  const borrowing = { running: 0, frozen: 0, outgrown: 0 };
  for (const { loan, phase } of live.values()) {
    if (loan === "outgrown") borrowing.outgrown += 1;
    else if (loan) borrowing[phase === "running" ? "running" : "frozen"] += 1;
  }
  return Object.values(borrowing).some(Boolean) ? { borrowing } : {};
}

export function reasonsOfLoans(job: Job): view.Reason[] {
  const { running = 0, frozen = 0, outgrown = 0 } = showLoans(job).borrowing ?? {};
  const reason = (code: string, tasks: number, rest: string): view.Reason[] =>
    tasks === 0
      ? []
      : [{ code, message: `${tasks} of its tasks ${tasks === 1 ? "is" : "are"} ${rest}` }];
  return [
    ...reason(
      "borrows",
      running,
      "running on CPUs that are held for other work, and will be frozen if those are needed",
    ),
    ...reason(
      "suspended",
      frozen,
      "frozen, as the CPUs that it borrowed are needed, and will go on when CPUs are idle there or its turn comes",
    ),
    ...reason(
      "outgrown",
      outgrown,
      "frozen, as more memory would leave too little for other work, and will go on when there is more or its turn comes",
    ),
  ];
}
