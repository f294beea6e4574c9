/** A process that starts from a snapshot must know what it would have known from every record. */

import type { Input } from "../../src/actors/actor.ts";
import type { AgentState } from "../../src/actors/agent/state.ts";
import type { MasterState } from "../../src/actors/master/master.ts";
import { address, kindOf } from "../../src/protocol/address.ts";
import { unpack } from "../../src/protocol/codec.ts";
import { ensure } from "../../src/protocol/collections.ts";
import { MAX_PAGE, type Results } from "../../src/protocol/requests.ts";
import { keyOf } from "../../src/protocol/slot.ts";
import type { Asking, ClusterRequestType } from "../../src/simulator/client.ts";
import type { SimulatedCluster } from "../../src/simulator/cluster.ts";
import type { Run } from "../../src/simulator/events.ts";
import type { Shell } from "../../src/simulator/shell.ts";
import type { Checker } from "./checker.ts";

const ASKER = address("gateway", "checker", "1");
const MAX_READING_STEPS = 100;

/** Whenever a snapshot is opened, two copies of the actor read the journal: one each way. */
export function checkSnapshots(cluster: SimulatedCluster, checker: Checker): { opened: number } {
  const everyRecord = new Map<string, Uint8Array[]>();
  const count = { opened: 0 };
  cluster.observe((event) => {
    if (event.type === "stored") ensure(everyRecord, event.disk, () => []).push(...event.records);
    if (event.type !== "opened" || event.input.snapshot === null) return;
    count.opened++;
    const shell = cluster.process(event.name);
    const running = cluster.machines.get(event.name)?.running ?? [];
    const records = (everyRecord.get(event.disk) ?? []).map((record) => unpack(record));
    const difference = findDifference(
      knownAfter(shell, running, structuredClone(event.input)),
      knownAfter(shell, running, { ...event.input, snapshot: null, records }),
    );
    if (difference !== undefined) checker.fail("snapshot-is-whole", `${event.name}: ${difference}`);
  });
  return count;
}

/** What a copy of the actor knows once it has read this or, of jobs, what users would see. */
function knownAfter({ actor, address, time }: Shell, running: Run[], opened: Input): unknown {
  const state = structuredClone(actor.state);
  actor.step(state, [opened], time);
  if (kindOf(address) === "master") return (state as MasterState).lead?.registry;
  if (kindOf(address) === "agent") {
    const { journal } = state as AgentState;
    // Its records hold on to ended tasks for longer, until the next launch.
    const keys = running.map(({ process }) => keyOf(process.framework, process.task));
    return { ...journal, attempts: keys.map((key) => journal.attempts.get(key)) };
  }
  const ask = <Type extends ClusterRequestType>(request: Asking<Type>) => {
    const frame = { type: "request", id: "check", request } as const;
    // A long journal is read over several steps, and the request waits for that.
    for (let step = 0; step < MAX_READING_STEPS; step++) {
      const inputs = step === 0 ? [{ type: "frame", from: ASKER, frame } as const] : [];
      for (const effect of actor.step(state, inputs, time)) {
        if (effect.type !== "send" || effect.to !== ASKER || effect.frame.type !== "reply")
          continue;
        const { answer } = effect.frame;
        return "result" in answer ? (answer.result as Results[Type]) : undefined;
      }
    }
    return undefined;
  };
  const jobs = ask({ type: "listJobs", limit: MAX_PAGE })?.map((job) => ({
    ...job,
    // It is journaled only with the first outcome.
    startedAt: undefined,
    tasks: ask({ type: "listTasks", user: job.user, job: job.id, limit: MAX_PAGE })?.tasks,
  }));
  const schedules = ask({ type: "listSchedules", limit: MAX_PAGE });
  return { jobs, schedules, usage: ask({ type: "usage", by: "user" }) };
}

/** A snapshot may know more: news that was not worth a record of its own. */
function findDifference(
  fromSnapshot: unknown,
  fromRecords: unknown,
  path = "",
): string | undefined {
  if (fromRecords === undefined || fromSnapshot === fromRecords) return undefined;
  if (fromSnapshot instanceof Map && fromRecords instanceof Map)
    return findDifference(Object.fromEntries(fromSnapshot), Object.fromEntries(fromRecords), path);
  const isPlain = (value: unknown): value is Record<string, unknown> =>
    typeof value === "object" && value !== null;
  if (!isPlain(fromSnapshot) || !isPlain(fromRecords)) {
    const [one, other] = [fromSnapshot, fromRecords].map((value) => JSON.stringify(value));
    return `${path} is ${one} by the snapshot, and ${other} by the records`;
  }
  return [...Object.keys(fromRecords), ...(Array.isArray(fromRecords) ? ["length"] : [])]
    .map((key) => findDifference(fromSnapshot[key], fromRecords[key], `${path}.${key}`))
    .find((difference) => difference !== undefined);
}
