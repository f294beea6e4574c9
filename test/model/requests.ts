/** What users ask in scenarios. */
import { type JobFile, parseJob } from "../../src/job-file/job.ts";
import type { Request } from "../../src/protocol/requests.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import type { Asked } from "./scenario.ts";

/** Jobs are numbered from 1, in the order of their submission. Each is in its user's role. */
export function submit(user: string, job: JobFile = {}): Request {
  return { type: "submit", user, key: user, spec: parseJob({ command: ["run"], ...job }) };
}

export function about(user: string, job: number) {
  return { user, job: `${job}` };
}

export function cancel(user: string, job: number): Request {
  return { type: "cancelJob", ...about(user, job) };
}

export function guarantee(name: string, cpus: number): Request {
  return { type: "setRole", name, change: { guarantee: fromQuantities({ cpus }) } };
}

/** Its answer, or the part of it that `pick` takes, must be the same on every path. */
export function steady(request: Request, pick = (result): unknown => result): Asked {
  return { ...request, steady: pick };
}

/** The part of its answer that `pick` takes must be `expected`. */
export function expecting(request: Request, pick: (result) => unknown, expected: unknown): Asked {
  return { ...request, steady: pick, expected };
}
