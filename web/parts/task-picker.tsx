/** Which of a job's tasks a tab is about. The choice is in the address. */
import type { VNode } from "preact";
import { totalTasks } from "../../src/cli/display/words.ts";
import type { Job } from "../../src/protocol/views.ts";
import { useAddress } from "../lib/address.ts";
import { Filter, Select } from "./filter.tsx";

interface TaskChoice {
  readonly component?: string | undefined;
  readonly task?: number | undefined;
  /** What was typed cannot be used. */
  readonly problem?: string;
}

export function useTaskChoice(): TaskChoice {
  const { component, task: typed = "" } = useAddress().params;
  const index = typed.trim();
  if (index === "") return { component };
  if (/^\d{1,15}$/.test(index)) return { component, task: Number(index) };
  return { problem: `“${index}” is not a task's index, which is a whole number such as 7.` };
}

export function TaskPicker({ job }: { job: Job }): VNode {
  const { component, task } = useAddress().params;
  const names = job.components.map(({ name }) => name);
  return (
    <>
      {(names.length > 1 || component) && (
        <Select param="component" label="Component" none="All components" options={names} />
      )}
      {(totalTasks(job) > 1 || task) && <Filter param="task" label="Task index" />}
    </>
  );
}
