import { Fragment, type VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { LogFilter } from "../../src/api/wire.ts";
import { totalTasks } from "../../src/cli/display/words.ts";
import type { Job } from "../../src/protocol/views.ts";
import { useAddress } from "../lib/address.ts";
import { useRights } from "../lib/cluster.ts";
import { counted, listed, number, sentence } from "../lib/format.ts";
import { type Reading, useLog } from "../lib/log.ts";
import { type Line, MAX_LINE_CHARS, MAX_LINES, MAX_TASKS, shownText } from "../lib/log-buffer.ts";
import { Choice, Empty } from "./basics.tsx";
import { TaskPicker, useTaskChoice } from "./task-picker.tsx";
import { taskName } from "./tasks.tsx";

const MAX_NAMED_TASKS = 8;
const STREAMS = ["stdout", "stderr"] as const;
const STREAM_CHOICES = [["", "Both"] as const, ...STREAMS.map((name) => [name, name] as const)];

interface Props {
  job: Job;
  filter: LogFilter;
}

export function Logs({ job }: { job: Job }): VNode {
  const { params } = useAddress();
  const { problem, ...choice } = useTaskChoice();
  const filter = { ...choice, stream: STREAMS.find((stream) => stream === params.stream) };
  return (
    <>
      <div class="toolbar">
        <Choice
          label="Stream"
          param="stream"
          value={filter.stream ?? ""}
          options={STREAM_CHOICES}
        />
        <TaskPicker job={job} />
      </div>
      {problem ? (
        <Empty title={problem} />
      ) : (
        <Output key={JSON.stringify(filter)} job={job} filter={filter} />
      )}
    </>
  );
}

/** The files that take output in place of a log, with as much of their names as is known. */
function filesOf({ job, filter }: Props): VNode[] {
  const chosen = job.components.filter(({ name }) => (filter.component ?? name) === name);
  return chosen.flatMap((component) =>
    STREAMS.flatMap((stream) => {
      const path = component[stream]
        ?.replaceAll("{job}", job.id)
        .replaceAll("{component}", component.name)
        .replaceAll("{index}", `${filter.task ?? "{index}"}`);
      if (path === undefined || (filter.stream ?? stream) !== stream) return [];
      return (
        <p class="remark" key={`${component.name} ${stream}`}>
          The {stream} of {job.components.length > 1 ? component.name : "this job"} goes to the file{" "}
          <code>{path}</code>, on the agent that runs the task.
        </p>
      );
    }),
  );
}

function Output({ job, filter }: Props): VNode {
  const reading = useLog(job, filter);
  const { buffer, isOver, error } = reading;
  const { seesAll } = useRights(job);
  const files = filesOf({ job, filter });
  const problems = [...(error ? [error.message] : []), ...(buffer?.missing ?? [])];
  const none = filter.stream
    ? `Nothing ${isOver ? "was" : "has been"} written to ${filter.stream}.`
    : isOver
      ? "There was no output."
      : "No output yet.";
  const isExplained = files.length + problems.length > 0;
  return (
    <>
      {files}
      {problems.map((problem) => (
        <p key={problem} class="outdated">
          {sentence(problem)}
        </p>
      ))}
      {reading.lines.length > 0 && <Lines job={job} filter={filter} reading={reading} />}
      {reading.lines.length === 0 && !isExplained && !buffer?.isCaughtUp && (
        <div class="empty loading">Loading…</div>
      )}
      {reading.lines.length === 0 && !isExplained && buffer?.isCaughtUp && (
        <Empty title={seesAll ? none : "The logs are empty."}>
          {!seesAll && `The output may go to files, whose names only ${job.user} and admins see.`}
        </Empty>
      )}
    </>
  );
}

function Lines({ job, filter, reading }: Props & { reading: Reading }): VNode {
  const box = useRef<HTMLDivElement>(null);
  // Whoever scrolls up is reading, so the lines stay as they are.
  const [held, hold] = useState<Line[] | null>(null);
  const lines = held ?? reading.lines;
  useLayoutEffect(() => {
    if (held === null) box.current?.scrollTo(0, box.current.scrollHeight);
  });

  function onScroll({ currentTarget }: { currentTarget: HTMLElement }): void {
    const { scrollHeight, scrollTop, clientHeight } = currentTarget;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 8;
    hold(isAtEnd ? null : (held ?? lines.map((line) => ({ ...line }))));
  }

  const { buffer, isOver } = reading;
  const isCut = lines.some(({ leftOut, isCut }) => leftOut > 0 || isCut);
  const status = buffer?.isFull ? "Not following" : isOver ? "End of output" : "Following";
  const flags = (["component", "task"] as const).map((name) =>
    filter[name] === undefined ? "" : ` --${name} ${filter[name]}`,
  );
  return (
    <>
      {totalTasks(job) > 1 && filter.task === undefined && (
        <p class="remark">{whoIsShown(job, lines, reading)}</p>
      )}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <div class="log" role="log" aria-live="off" tabIndex={0} ref={box} onScroll={onScroll}>
        {rowsOf(job, lines)}
      </div>
      <div class="toolbar spread note">
        {held && held.at(-1)?.id !== reading.lines.at(-1)?.id ? (
          <button type="button" class="plain" onClick={() => hold(null)}>
            Paused. Follow again
          </button>
        ) : (
          <span>{status}</span>
        )}
        <span>
          {counted(lines.length, "line")}
          {isCut && `, cut where marked. This page keeps ${number(MAX_LINES)} at most`}. For all:{" "}
          <code>{`allot logs ${job.id}${flags.join("")}`}</code>
        </span>
      </div>
    </>
  );
}

function whoIsShown(job: Job, lines: readonly Line[], { buffer }: Reading): string {
  const names = [...new Set(lines.map(({ origin }) => taskName(job, origin)))];
  const all = counted(totalTasks(job), "task");
  const remedy = "Give a task's index to read another.";
  if (buffer?.isFull)
    return `Of ${all}, only the first ${MAX_TASKS} that wrote are shown. ${remedy}`;
  if (buffer?.hasDroppedTasks)
    return `Of ${all}, only the ${MAX_TASKS} that wrote last are shown. ${remedy}`;
  if (names.length === totalTasks(job)) return `All ${all} are shown.`;
  const which = listed(
    names.sort(new Intl.Collator("en", { numeric: true }).compare),
    MAX_NAMED_TASKS,
  );
  const rest = buffer?.isCaughtUp ? "The others have nothing here." : "More are being read.";
  return `Shown: ${number(names.length)} of ${all} (${which}). ${rest}`;
}

/** Each line, after the marks that belong before it. */
function rowsOf(job: Job, lines: readonly Line[]): VNode[] {
  const isMerged = totalTasks(job) > 1;
  const repeated = lines.filter(({ origin }) => origin.attempt > 1);
  const attempts = new Map(repeated.map(({ origin }) => [taskName(job, origin), 0]));
  return lines.map((line) => {
    const { origin, leftOut } = line;
    const task = taskName(job, origin);
    const of = isMerged ? ` of task ${task}` : "";
    const isNewAttempt = (attempts.get(task) ?? origin.attempt) !== origin.attempt;
    if (isNewAttempt) attempts.set(task, origin.attempt);
    const some = leftOut === Infinity ? "Earlier lines" : counted(leftOut, "earlier line");
    return (
      <Fragment key={line.id}>
        {isNewAttempt && <p class="mark attempt">{`Attempt ${origin.attempt}${of}`}</p>}
        {leftOut > 0 && <p class="mark">{`${some} of the ${origin.stream}${of} left out`}</p>}
        <div class={origin.stream === "stderr" ? "stderr" : undefined}>
          {isMerged && <i>{task}</i>}
          <span>{shownText(line)}</span>
        </div>
        {line.isCut && <p class="mark">Line cut after {number(MAX_LINE_CHARS)} characters</p>}
      </Fragment>
    );
  });
}
