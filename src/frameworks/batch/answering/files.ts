import type { FilesInUse } from "../../../protocol/files.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { JobTable } from "../state/table.ts";

/** What the store must keep, however old it is. */
export function listFilesInUse({ jobs, schedules }: JobTable): FilesInUse {
  const sent = new Map<string, [string, string]>();
  const collecting: string[] = [];
  const note = (user: string, { send }: Pick<ComponentSpec, "send">): void => {
    for (const digest of send ?? []) sent.set(`${user} ${digest}`, [user, digest]);
  };
  for (const { id, user, components, application } of jobs.values()) {
    for (const { spec, replicas } of components) {
      note(user, spec);
      for (const former of replicas?.former ?? []) note(user, former.spec);
    }
    for (const version of application?.earlier ?? [])
      for (const { spec } of version.components) note(user, spec);
    if (components.some(({ spec }) => spec.collect)) collecting.push(`${id}`);
  }
  for (const { user, spec } of schedules.all.values()) {
    for (const component of spec.components) note(user, component);
  }
  return { sent: [...sent.values()], collecting };
}
