/** Why a job's tasks have failed, with those of one cause together. */
import type { VNode } from "preact";
import { append } from "../../src/protocol/collections.ts";
import type { Job, Task, TaskPage } from "../../src/protocol/views.ts";
import { linkWith, withQuery } from "../lib/address.ts";
import { causeOf } from "../lib/causes.ts";
import { counted, number } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Loaded, Panel } from "./basics.tsx";
import { TaskLink, taskName } from "./tasks.tsx";

const EVERY_MS = 3000;
const MAX_TASKS = 200;
const MAX_CAUSES = 5;
const MAX_NAMED = 6;

export function Failures({ job }: { job: Job }): VNode {
  const states = (["failed", "lost"] as const).filter((state) => job.counts[state] > 0);
  return (
    <Panel title={job.state === "failed" ? "Why it failed" : "Why tasks failed"}>
      {states.map((state) => (
        <Causes key={state} job={job} state={state} />
      ))}
    </Panel>
  );
}

function Causes({ job, state }: { job: Job; state: "failed" | "lost" }): VNode {
  const query = { state, limit: MAX_TASKS, measure: "false" };
  const live = useLive<TaskPage>(withQuery(`jobs/${job.id}/tasks`, query), EVERY_MS);
  const all = linkWith({ tab: "tasks", state, cursor: null, task: null, component: null });
  return (
    <Loaded live={live}>
      {({ tasks }) => {
        const byCause = new Map<string, Task[]>();
        for (const task of tasks) append(byCause, causeOf(task) ?? "no cause is known", task);
        const causes = [...byCause]
          .sort(([, a], [, b]) => b.length - a.length)
          .slice(0, MAX_CAUSES);
        const others = causes.reduce((rest, [, some]) => rest - some.length, job.counts[state]);
        return (
          <ul class="causes">
            {causes.map(([cause, some]) => (
              <li key={cause}>
                <span class="state" data-state={state}>
                  {cause}
                </span>
                <span class="tools note">
                  {some.length === 1 ? "Task" : "Tasks"}
                  {some.slice(0, MAX_NAMED).map((task) => (
                    <TaskLink key={taskName(job, task)} job={job} task={task} />
                  ))}
                  {some.length > MAX_NAMED && (
                    <a href={all}>and {number(some.length - MAX_NAMED)} more</a>
                  )}
                </span>
              </li>
            ))}
            {others > 0 && (
              <li>
                <a href={all}>See the causes of {counted(others, `more ${state} task`)}</a>
              </li>
            )}
          </ul>
        );
      }}
    </Loaded>
  );
}
