import { isApplication } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";

/** The digests of those that some task may yet need, whatever has become of their names. */
export function listImagesInUse({ jobs }: JobTable): string[] {
  const digests = new Set<string | undefined>();
  for (const job of jobs.values()) {
    for (const { spec, replicas } of job.components) {
      digests.add(spec.imageDigest);
      for (const former of replicas?.former ?? []) digests.add(former.spec.imageDigest);
    }
    for (const { components } of isApplication(job) ? job.application.earlier : [])
      for (const { spec } of components) digests.add(spec.imageDigest);
  }
  return [...digests].filter((digest) => digest !== undefined);
}
