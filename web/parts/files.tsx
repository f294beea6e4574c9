/** What a job's tasks have collected. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Collected } from "../../src/api/files.ts";
import type { Job } from "../../src/protocol/views.ts";
import { withQuery } from "../lib/address.ts";
import { ApiError, open } from "../lib/api.ts";
import { bytes, counted, sentence } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { save } from "../lib/save.ts";
import { Empty, Loaded } from "./basics.tsx";
import { type Column, PagedTable } from "./table.tsx";
import { TaskPicker, useTaskChoice } from "./task-picker.tsx";
import { taskName } from "./tasks.tsx";

/** Each listing reads the names in the whole store. */
const EVERY_MS = 10_000;
/** A link cannot carry the session's token, so the page has to hold the whole file. */
const MAX_DOWNLOAD_BYTES = 2 ** 30;

type Result = Collected["tasks"][number];

export function Files({ job }: { job: Job }): VNode {
  const live = useLive<Collected>(`jobs/${job.id}/files`, EVERY_MS);
  const { problem, component, task } = useTaskChoice();
  const isChosen = (one: Result): boolean =>
    (component ?? one.component) === one.component && (task ?? one.index) === one.index;
  const columns: Column<Result>[] = [
    { title: "Task", look: "lead", cell: (one) => taskName(job, one) },
    { title: "Size", look: "number", cell: (one) => bytes(one.bytes) },
    { title: "Archive", look: "grow bare", cell: (one) => <Download job={job} result={one} /> },
  ];
  return (
    <Loaded live={live}>
      {({ tasks }) => {
        const chosen = tasks.filter(isChosen);
        if (tasks.length === 0) {
          return (
            <Empty title="No files are stored for this job.">
              A job with <code>--collect GLOB</code> keeps those files of each task when it ends.
            </Empty>
          );
        }
        return (
          <>
            <div class="toolbar">
              <TaskPicker job={job} />
              <span class="note">
                Of {counted(tasks.length, "task")}. For all at once:{" "}
                <code>allot fetch {job.id}</code>
              </span>
            </div>
            {problem || chosen.length === 0 ? (
              <Empty title={problem ?? "No such task has files stored."} />
            ) : (
              <PagedTable rows={chosen} columns={columns} keyOf={(one) => taskName(job, one)} />
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Download({ job, result }: { job: Job; result: Result }): VNode {
  const { component, index: task } = result;
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string>();
  const name = `job-${job.id}-${component}-${task}.tar`;

  async function download(): Promise<void> {
    if (isBusy) return;
    setBusy(true);
    setProblem(undefined);
    try {
      const response = await open(withQuery(`jobs/${job.id}/files/tar`, { component, task }), {});
      save(name, await response.blob());
    } catch (error) {
      setProblem(error instanceof ApiError ? error.message : "the download was broken off");
    }
    setBusy(false);
  }

  if (result.bytes > MAX_DOWNLOAD_BYTES) {
    return (
      <span class="note">
        Too large for this page: <code>{`allot fetch ${job.id} --task ${task}`}</code>
      </span>
    );
  }
  return (
    <span class="tools">
      <button type="button" class="button" aria-busy={isBusy} onClick={download}>
        Download {name}
      </button>
      {problem && <span role="alert">{sentence(problem)}</span>}
    </span>
  );
}
