/** An application's versions and its latest rollout, as users see them. */
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import {
  type Application,
  isUnderWay,
  type Replicas,
  servingInstances,
} from "../state/application.ts";

const SPELLINGS = { rollingBack: "rolling-back", rolledBack: "rolled-back" } as const;

/** Only while a rollout is under way, or has stopped half way. */
export function showProgress({ rollout }: Application, replicas: Replicas): { upToDate?: number } {
  if (rollout?.state !== "failed" && !isUnderWay(rollout)) return {};
  const passed = servingInstances(replicas).filter(
    ({ version, isStale, isOnTrial }) => version === replicas.version && !isStale && !isOnTrial,
  );
  return { upToDate: passed.length };
}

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
