/** Puts the allocator's advice into words, and into the flags that follow it. */
import type { Advice } from "../../api/wire.ts";
import { formatSize } from "../../job-file/units.ts";
import { describeAmount, SCALE } from "../../protocol/resources.ts";
import { formatDuration } from "../../protocol/time.ts";
import type { Change } from "../../protocol/views.ts";

const MINUTE_MS = 60_000;

export function adviceOf({ resources = {}, timeLimitMs, gang, startsInMs }: Change): Advice {
  const { cpus, mem, gpus } = resources;
  const timeLimit = timeLimitMs === undefined ? undefined : formatDuration(timeLimitMs);
  const words = [
    ...(timeLimit ? [`a time limit of ${timeLimit}`] : []),
    ...Object.entries(resources).map(([name, amount]) => describeAmount(name, amount)),
    ...(gang ? [`a gang of ${gang}`] : []),
  ];
  const minutes = Math.ceil(startsInMs / MINUTE_MS);
  const when = minutes === 0 ? "now" : `within ${formatDuration(minutes * MINUTE_MS)}`;
  return {
    message: `with ${words.join(" and ")}, it would start ${when}`,
    change: {
      ...(timeLimit && { timeLimit }),
      ...(cpus && { cpus: cpus / SCALE }),
      ...(mem && { mem: formatSize(mem / SCALE) }),
      ...(gpus && { gpus: gpus / SCALE }),
      ...(gang && { gang }),
    },
    expectedStartAt: new Date(Date.now() + startsInMs).toISOString(),
  };
}
