import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { LogFilter } from "../../src/api/wire.ts";
import { totalTasks } from "../../src/cli/display/words.ts";
import type { Job, TaskPage } from "../../src/protocol/views.ts";
import { useAddress } from "../lib/address.ts";
import { type ApiError, asApiError } from "../lib/api.ts";
import { number, sentence } from "../lib/format.ts";
import { rest, useLive, useWhileVisible } from "../lib/live.ts";
import { LogBuffer, MAX_LINES, readLog, shownText } from "../lib/log.ts";
import { Choice, Empty, Loaded } from "./basics.tsx";
import { Filter, Select } from "./filter.tsx";
import { taskName } from "./tasks.tsx";

/** Of a job with more tasks, one is read at a time. */
const MAX_MERGED_TASKS = 32;
const DRAW_EVERY_MS = 150;
const RETRY_MS = 1000;
const STREAMS = [
  ["", "Both"],
  ["stdout", "stdout"],
  ["stderr", "stderr"],
] as const;

export function Logs({ job }: { job: Job }): VNode {
  const { params } = useAddress();
  const names = job.components.map(({ name }) => name);
  const tasks = totalTasks(job);
  const filter: LogFilter = {
    task: /^\d{1,15}$/.test(params.task ?? "") ? Number(params.task) : undefined,
    component: params.component,
    stream: (["stdout", "stderr"] as const).find((stream) => stream === params.stream),
  };
  const key = JSON.stringify(filter);
  return (
    <>
      <div class="toolbar">
        <Choice label="Stream" param="stream" value={filter.stream ?? ""} options={STREAMS} />
        {names.length > 1 && (
          <Select param="component" label="Component" none="All components" options={names} />
        )}
        {tasks > 1 && <Filter param="task" label="Task index" />}
      </div>
      {tasks > MAX_MERGED_TASKS && filter.task === undefined ? (
        <FirstTask key={key} job={job} filter={filter} />
      ) : (
        <Output key={key} job={job} filter={filter} />
      )}
    </>
  );
}

function FirstTask({ job, filter }: { job: Job; filter: LogFilter }): VNode {
  const component = filter.component ? `&component=${encodeURIComponent(filter.component)}` : "";
  const live = useLive<TaskPage>(`jobs/${job.id}/tasks?limit=1${component}`, 60_000);
  return (
    <Loaded live={live}>
      {({ tasks: [first] }) => <Output job={job} filter={{ ...filter, task: first?.index ?? 0 }} />}
    </Loaded>
  );
}

interface Reading {
  readonly buffer?: LogBuffer;
  readonly isOver?: boolean;
  readonly error?: ApiError;
}

/** Counts the retries that are seen, after each of which output that was over begins again. */
function useRetries({ endedAt, counts }: Job): number {
  const failed = counts.failed + counts.lost;
  const seen = useRef({ endedAt, failed, retries: 0 });
  const last = seen.current;
  const isRetried = failed < last.failed || (last.endedAt !== null && last.endedAt !== endedAt);
  seen.current = { endedAt, failed, retries: last.retries + Number(isRetried) };
  return seen.current.retries;
}

/** Every new reading starts from the end of the output, so none has a place to remember. */
function useLog(job: Job, filter: LogFilter): Reading {
  const [reading, setReading] = useState<Reading>({});
  const sources = filter.task === undefined ? totalTasks(job) : 1;
  const tail = Math.ceil(MAX_LINES / Math.max(1, sources));
  useWhileVisible(
    async (signal) => {
      while (!signal.aborted) {
        const buffer = new LogBuffer();
        let timer: number | undefined;
        const onChange = (): void => {
          timer ??= window.setTimeout(() => {
            timer = undefined;
            if (buffer.isCaughtUp) setReading({ buffer });
          }, DRAW_EVERY_MS);
        };
        try {
          const asked = { ...filter, follow: true, tail };
          const isOver = await readLog(job.id, asked, buffer, { signal, onChange });
          setReading({ buffer, isOver });
          if (isOver) return;
        } catch (thrown) {
          const error = asApiError(thrown);
          if (!signal.aborted) setReading((old) => ({ buffer: old.buffer, error }));
          if (!error.isPassing) return;
        } finally {
          clearTimeout(timer);
        }
        await rest(RETRY_MS, signal);
      }
    },
    [useRetries(job)],
  );
  return reading;
}

function Output({ job, filter }: { job: Job; filter: LogFilter }): VNode {
  const { buffer, isOver, error } = useLog(job, filter);
  const box = useRef<HTMLDivElement>(null);
  // Whoever scrolls up is reading, so the lines stay as they are.
  const [held, hold] = useState<LogBuffer["lines"] | null>(null);
  const lines = held ?? buffer?.lines ?? [];
  useLayoutEffect(() => {
    if (held === null) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  const problem = error?.message ?? buffer?.missing;
  if (lines.length === 0) {
    if (problem) return <Empty title={sentence(problem)} />;
    if (!buffer) return <div class="empty loading">Loading…</div>;
    return <Empty title={isOver ? "There was no output." : "No output yet."} />;
  }

  function onScroll({ currentTarget }: { currentTarget: HTMLElement }): void {
    const { scrollHeight, scrollTop, clientHeight } = currentTarget;
    hold(scrollHeight - scrollTop - clientHeight < 8 ? null : (held ?? [...lines]));
  }

  const isMerged = totalTasks(job) > 1;
  const flags = filter.task === undefined ? "" : ` --task ${filter.task}`;
  return (
    <>
      {problem && <p class="outdated">{sentence(problem)}</p>}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <div class="log" role="log" aria-live="off" tabIndex={0} ref={box} onScroll={onScroll}>
        {lines.map((line) => (
          <div key={line.id} class={line.isError ? "stderr" : undefined}>
            {isMerged && <i>{taskName(job, line)}</i>}
            <span>{shownText(line)}</span>
          </div>
        ))}
      </div>
      <div class="toolbar spread note">
        {held && !isOver ? (
          <button type="button" class="plain" onClick={() => hold(null)}>
            Paused. Follow again
          </button>
        ) : (
          <span>{isOver ? "End of output" : "Following"}</span>
        )}
        <span>
          The last {number(MAX_LINES)} lines at most. For all:{" "}
          <code>{`allot logs ${job.id}${flags}`}</code>
        </span>
      </div>
    </>
  );
}
