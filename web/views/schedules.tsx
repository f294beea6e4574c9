import type { VNode } from "preact";
import { commandLine } from "../../src/cli/display/words.ts";
import type { Schedule, ScheduleResults } from "../../src/protocol/schedules.ts";
import { linkTo, useAddress, withQuery } from "../lib/address.ts";
import { useCluster, useRights } from "../lib/cluster.ts";
import { clock, counted } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Action } from "../parts/action.tsx";
import { Choice, Empty, Loaded, PageHead, RoleLink, State } from "../parts/basics.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";

const PER_PAGE = 50;
const WHOSE = [
  ["", "Everyone's"],
  ["mine", "Mine"],
] as const;

const COLUMNS: Column<Schedule>[] = [
  {
    title: "Name",
    look: "lead",
    cell: ({ name, user }) => <a href={linkTo("jobs", { q: name, user: `"${user}"` })}>{name}</a>,
  },
  { title: "User", cell: ({ user }) => user },
  { title: "Role", cell: ({ role }) => <RoleLink role={role} /> },
  {
    title: "When",
    cell: ({ cron, tz }) => (
      <>
        <code>{cron}</code> <span class="note">{tz}</span>
      </>
    ),
  },
  {
    title: "Next",
    cell: ({ nextAt, onHold }) =>
      onHold ? <State state="on-hold" /> : nextAt ? clock(nextAt) : "never",
  },
  {
    title: "Last job",
    cell: ({ lastJob }) => (lastJob ? <a href={linkTo(`jobs/${lastJob}`)}>job {lastJob}</a> : "–"),
  },
  { title: "Overlap", cell: ({ overlap }) => overlap },
  { title: "Runs", look: "grow bare", cell: (schedule) => <Work {...schedule} /> },
  { title: "Actions", look: "number bare", cell: (schedule) => <Actions {...schedule} /> },
];

function Work({ command, skipped, lastSkip, user }: Schedule): VNode {
  const lately = lastSkip && `, last at ${clock(lastSkip.at)}: ${lastSkip.reason}`;
  return (
    <>
      {command.length > 0 ? (
        <code class="command">{commandLine(command)}</code>
      ) : (
        <span class="note">Only {user} and admins see the command.</span>
      )}
      {skipped > 0 && (
        <p class="note">
          Skipped {counted(skipped, "time")}
          {lately}
        </p>
      )}
    </>
  );
}

function Actions(schedule: Schedule): VNode {
  const { name, user, onHold } = schedule;
  const may = useRights(schedule);
  const which = `the schedule ${name} of ${user}`;
  return (
    <span class="buttons">
      {may.starts && onHold && (
        <Action
          label="Release"
          question={`Release ${which}?`}
          path="schedules/release"
          body={{ user, name }}
        >
          It submits its job again, from its next time on.
        </Action>
      )}
      {may.holds && (
        <Action
          label="Remove"
          question={`Remove ${which}?`}
          method="DELETE"
          path={`schedules/${encodeURIComponent(name)}`}
          body={{ user }}
          isDestructive
        >
          It submits no more jobs. Those that it has submitted go on.
        </Action>
      )}
    </span>
  );
}

export function SchedulesView(): VNode {
  const { whose, cursor } = useAddress().params;
  const { user } = useCluster();
  const isMine = whose === "mine";
  const path = withQuery("schedules", { user: isMine ? user : null, cursor, limit: PER_PAGE });
  const live = useLive<ScheduleResults["listSchedules"]>(path, 2000);
  return (
    <>
      <PageHead title="Schedules">
        <Choice
          label="Whose"
          param="whose"
          value={isMine ? "mine" : ""}
          options={WHOSE}
          resets={{ cursor: null }}
        />
      </PageHead>
      <section class="panel">
        <Loaded live={live}>
          {({ schedules, cursor: next }) => (
            <>
              {schedules.length > 0 ? (
                <Table rows={schedules} columns={COLUMNS} keyOf={(it) => `${it.user} ${it.name}`} />
              ) : (
                <Empty title="No schedules.">
                  Try <code>allot schedule add nightly '0 3 * * *' -- make</code>.
                </Empty>
              )}
              <Pager cursor={cursor} next={next} words={["First", "Next"]} />
            </>
          )}
        </Loaded>
      </section>
    </>
  );
}
