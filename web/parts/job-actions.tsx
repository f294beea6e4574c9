import type { VNode } from "preact";
import { hasEnded } from "../../src/api/wire.ts";
import { span } from "../../src/cli/display/words.ts";
import type { Component, Job } from "../../src/protocol/views.ts";
import { useRights } from "../lib/cluster.ts";
import { counted, memory, number } from "../lib/format.ts";
import { Action, type Field } from "./action.tsx";

export function JobActions({ job }: { job: Job }): VNode {
  const { id, state, counts, onHold, reason } = job;
  const may = useRights(job);
  const failed = counts.failed + counts.lost;
  const isLive = !hasEnded(state) && reason === null;
  const earlier = job.earlierVersions?.at(-1);
  const about = (verb: string, route = verb.toLowerCase()) => {
    return { label: verb, question: `${verb} job ${id}?`, path: `jobs/${id}/${route}` };
  };
  return (
    <div class="tools">
      {may.starts && failed > 0 && (isLive || state === "failed") && (
        <Action {...about("Retry")} fields={needsOf(job)}>
          This runs its {counted(failed, "failed task")} again, and then what was cancelled for
          their sake. To give them more, fill in a field.
        </Action>
      )}
      {may.rollsBack && isLive && earlier !== undefined && (
        <Action
          {...about("Roll back", "rollback")}
          question={`Roll job ${id} back to version ${earlier}?`}
        >
          Its instances are replaced, one at a time.
        </Action>
      )}
      {may.holds && isLive && !onHold && (
        <Action {...about("Hold")}>
          It starts no more tasks until it is released. Those that run go on.
        </Action>
      )}
      {may.starts && isLive && onHold && (
        <Action {...about("Release")}>Its tasks may start again.</Action>
      )}
      {may.cancels && isLive && (
        <Action {...about("Cancel")} label="Cancel job" isDestructive>
          Its running tasks are stopped, and those that wait never start.
        </Action>
      )}
    </div>
  );
}

/** What a retry can change. An application's resources are in its job file. */
function needsOf({ components, type }: Job): Field[] {
  const now = (read: (component: Component) => string): string => {
    const [first, ...others] = new Set(components.map(read));
    return others.length > 0 ? "now: as each has" : `now: ${first}`;
  };
  const peak = Math.max(...components.map(({ used }) => used?.mem ?? 0));
  const timeLimit = {
    ...{ name: "timeLimit", label: "Time limit", hint: "Like 90s or 1h30m." },
    placeholder: now(({ timeLimitMs }) => (timeLimitMs ? span(timeLimitMs) : "none")),
  };
  if (type) return [timeLimit];
  return [
    { name: "cpus", label: "CPUs", placeholder: now((it) => number(it.resources.cpus ?? 0)) },
    {
      ...{ name: "mem", label: "Memory" },
      placeholder: now(({ resources: { mem } }) => (mem ? memory(mem) : "none")),
      hint: `Like 512M or 2G.${peak > 0 ? ` A task used up to ${memory(peak)}.` : ""}`,
    },
    { name: "gpus", label: "GPUs", placeholder: now((it) => number(it.resources.gpus ?? 0)) },
    timeLimit,
  ];
}
