import { AllotError } from "./errors.ts";

export function jobPath(job: string): string {
  return `/v1/jobs/${segment(job)}`;
}

/** URLs give these three a meaning of their own, however they are escaped. */
export function segment(name: string): string {
  if (!/^\.{0,2}$/.test(name)) return encodeURIComponent(name);
  throw new AllotError("invalid", `${JSON.stringify(name)} is not a name or an id`);
}
