import type { Job } from "../../protocol/views.ts";

/** Null for a job that has had none. */
export function describeRollout({ rollout, version }: Job): string | null {
  if (rollout === undefined) return null;
  const { kind, state, failure } = rollout;
  const what = kind === "restart" ? "the restart" : `the ${kind} to version ${version}`;
  const failed = `the ${kind} failed: ${failure}`;
  switch (state) {
    case "rolling":
      return `${what} is under way`;
    case "done":
      return `${what} is done`;
    case "cancelled":
      return `the ${kind} was cancelled with the job`;
    case "failed":
      return `${failed}. It goes no further`;
    case "rolling-back":
      return `${failed}. It is being rolled back to version ${version}`;
    case "stuck":
      return `${failed}. It is being rolled back to version ${version}, which fails too`;
    case "rolled-back":
      return `${failed}. It was rolled back to version ${version}`;
  }
}

export function describeVersions({ version, earlierVersions = [] }: Job): string | null {
  if (version === undefined) return null;
  const last = earlierVersions.at(-1);
  return last === undefined ? `${version}` : `${version}; a rollback would go to ${last}`;
}
