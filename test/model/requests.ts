/** What users ask in scenarios. */
import { type JobFile, parseJob } from "../../src/job-file/job.ts";
import type { Request } from "../../src/protocol/requests.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";

/** Jobs are numbered from 1, in the order of their submission. Each is in its user's role. */
export function submit(user: string, job: JobFile = {}): Request {
  return { type: "submit", user, key: user, spec: parseJob({ command: ["run"], ...job }) };
}

export function cancel(user: string, job: number): Request {
  return { type: "cancelJob", user, job: `${job}` };
}

export function guarantee(name: string, cpus: number): Request {
  return { type: "setRole", name, change: { guarantee: fromQuantities({ cpus }) } };
}
