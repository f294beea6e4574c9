/** An application's versions and its latest rollout, as users see them. */
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import type { Application } from "../state/application.ts";

const SPELLINGS = { rollingBack: "rolling-back", rolledBack: "rolled-back" } as const;

/** Nothing, for one that has never had a rollout. */
export function showVersions({ label, earlier, rollout }: Application): Partial<view.Job> {
  if (rollout === null) return {};
  const { state, startedAt, endedAt, ...rest } = rollout;
  return {
    version: label,
    earlierVersions: earlier.map((one) => one.label),
    rollout: {
      ...rest,
      state: state === "rollingBack" || state === "rolledBack" ? SPELLINGS[state] : state,
      startedAt: isoTime(startedAt),
      endedAt: endedAt === null ? null : isoTime(endedAt),
    },
  };
}
