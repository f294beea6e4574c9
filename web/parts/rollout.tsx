/** An application's latest rollout, and how far it has come. */
import type { VNode } from "preact";
import { describeRollout } from "../../src/cli/display/rollouts.ts";
import type { Rollout } from "../../src/protocol/rollouts.ts";
import type { Job } from "../../src/protocol/views.ts";
import { clock, counted, number, sentence } from "../lib/format.ts";
import { Meter, Panel, State } from "./basics.tsx";

export function RolloutPanel({ job, rollout }: { job: Job; rollout: Rollout }): VNode {
  const { state, startedAt, endedAt } = rollout;
  const when = endedAt ? `ended ${clock(endedAt)}` : `since ${clock(startedAt)}`;
  return (
    <Panel title="Rollout" note={when} tools={<State state={state} />}>
      <p class="padded">{sentence(describeRollout(job) ?? state)}</p>
      <ul class="shares">
        {job.components.map(
          ({ name, upToDate, tasks }) =>
            upToDate !== undefined && (
              <li key={name}>
                <span>{name}</span>
                <span />
                <span>
                  {number(upToDate)}{" "}
                  <span class="note">of {counted(tasks, "instance")} up to date</span>
                </span>
                <Meter part={upToDate / tasks} />
              </li>
            ),
        )}
      </ul>
    </Panel>
  );
}
