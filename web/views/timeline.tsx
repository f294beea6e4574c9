import type { ComponentChildren, VNode } from "preact";
import type { Job, Span, Timeline } from "../../src/protocol/views.ts";
import { linkTo, useAddress, withQuery } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { number } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { roleTone } from "../lib/theme.ts";
import { Choice, Empty, Loaded, PageHead, Panel, RoleLink, State } from "../parts/basics.tsx";
import { Spans, stateOf } from "../parts/spans.tsx";
import { linkToLogs, taskName } from "../parts/tasks.tsx";

const EVERY_MS = 2000;
const MAX_LISTED_ROLES = 16;
const REACH =
  "This shows the tasks of jobs and applications that run, and the latest in the cluster to have ended.";
const PERIODS = new Map([
  ["1m", 60_000],
  ["15m", 900_000],
  ["1h", 3_600_000],
  ["all", Infinity],
]);

/** From the first start, within the period, and at least a moment long. */
function startOf(spans: readonly Span[], toMs: number, periodMs: number): number {
  const firstMs = Date.parse(spans[0]?.startedAt ?? "");
  return Math.min(toMs - 10, Math.max(firstMs, toMs - periodMs));
}

function Legend(props: { timeline: Timeline; children: ComponentChildren }): VNode {
  const { spans, isPartial } = props.timeline;
  return (
    <p class="legend">
      {props.children}
      <span class="key diamond-key">preempted</span>
      <span class="key pause-key">suspended</span>
      {isPartial && <span class="at">Only {number(spans.length)} recent attempts are shown.</span>}
    </p>
  );
}

export function TimelineView(): VNode {
  return (
    <>
      <PageHead title="Timeline" />
      <TimelinePanel />
    </>
  );
}

/** The whole cluster's attempts by agent, or one agent's by job. */
export function TimelinePanel({ agent }: { agent?: string }): VNode {
  const live = useLive<Timeline>(withQuery("dashboard/timeline", { agent }), EVERY_MS);
  const { range = "15m" } = useAddress().params;
  const periodMs = PERIODS.get(range) ?? Infinity;
  const toMs = Date.parse(useCluster().now);
  const periods = [...PERIODS.keys()].map((name) => [name, name] as const);
  return (
    <Panel
      title="Tasks"
      note={agent === undefined ? "by agent" : "by job"}
      tools={<Choice label="Period" param="range" value={range} options={periods} />}
    >
      <Loaded live={live}>
        {(timeline) => {
          const spans = timeline.spans.filter(
            ({ endedAt }) => endedAt === null || Date.parse(endedAt) > toMs - periodMs,
          );
          if (spans.length === 0) return <Empty title="No task in this period.">{REACH}</Empty>;
          const roles = [...new Set(spans.map(({ role }) => role))].sort();
          return (
            <div class="padded">
              <Legend timeline={timeline}>
                {roles.slice(0, MAX_LISTED_ROLES).map((role) => (
                  <RoleLink key={role} role={role} />
                ))}
                {roles.length > MAX_LISTED_ROLES && (
                  <span>and {number(roles.length - MAX_LISTED_ROLES)} more roles</span>
                )}
              </Legend>
              <Spans
                spans={spans}
                fromMs={startOf(spans, toMs, periodMs)}
                toMs={toMs}
                rowOf={(span) => (agent === undefined ? span.agent : `job ${span.job}`)}
                toneOf={({ role }) => roleTone(role)}
                textOf={({ name }) => name}
                linkOf={({ job }) => linkTo(`jobs/${job}`, { tab: "timeline" })}
              />
              <p class="legend">{REACH}</p>
            </div>
          );
        }}
      </Loaded>
    </Panel>
  );
}

/** A bar's colour is how it ended. Pauses and preemptions have marks of their own. */
function outcomeOf(span: Span): string {
  const state = stateOf(span);
  if (state === "suspended") return "running";
  return state === "lost" ? "failed" : state;
}

export function JobTimeline({ job }: { job: Job }): VNode {
  const live = useLive<Timeline>(`dashboard/timeline?job=${job.id}`, EVERY_MS);
  const { now } = useCluster();
  const toMs = Date.parse(job.endedAt ?? now);
  return (
    <Loaded live={live}>
      {(timeline) => {
        const { spans } = timeline;
        if (spans.length === 0) return <Empty title="No task has started." />;
        const outcomes = new Set(spans.map(outcomeOf).filter((state) => state !== "preempted"));
        return (
          <div class="padded">
            <Legend timeline={timeline}>
              {[...outcomes].sort().map((state) => (
                <State key={state} state={state} />
              ))}
            </Legend>
            <Spans
              spans={spans}
              fromMs={startOf(spans, toMs, Infinity)}
              toMs={toMs}
              rowOf={(span) => taskName(job, span)}
              toneOf={outcomeOf}
              textOf={({ agent }) => agent}
              linkOf={(span) => linkToLogs(job, span)}
            />
          </div>
        );
      }}
    </Loaded>
  );
}
