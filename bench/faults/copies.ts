/** Tasks that note all the while that they work, so that two copies at once would show. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Api } from "../../src/client/api.ts";
import { append } from "../../src/protocol/collections.ts";
import { logged } from "../support/logs.ts";
import type { Violation } from "./check.ts";
import type { Testbed } from "./testbed.ts";
import { submit } from "./work.ts";

const SCRIPT = `while :; do
  read -r now _ </proc/uptime
  echo "$ALLOT_JOB_ID $ALLOT_ATTEMPT $ALLOT_AGENT $now" >>"$RECORD"
  sleep 0.5
done`;
const RETRIES = 1000;

export interface Copies {
  readonly violations: Violation[];
  /** Attempts that another followed. */
  readonly replaced: number;
}

/** A service's only instance, and a retried task for each agent. Returns what ends and judges them. */
export async function startWitnesses(bed: Testbed, api: Api): Promise<() => Promise<Copies>> {
  const record = join(bed.dir, "copies");
  writeFileSync(record, "");
  const task = { command: SCRIPT, env: { RECORD: record }, mem: "32M", grace: "1s" };
  const files = [
    { name: "witness", type: "big-data", components: { only: { ...task, service: true } } },
    ...bed.agents.map(({ name }) => ({
      ...task,
      name: `witness-${name}`,
      retries: RETRIES,
      prefer: { name },
    })),
  ];
  const ids = await Promise.all(files.map((file) => submit(api, file)));
  return async () => {
    for (const id of ids) await api.cancelJob(id);
    const unguarded = logged(bed.dir, "an agent is lost").filter(({ hasFrozen }) => !hasFrozen);
    return checkCopies(
      readFileSync(record, "utf8"),
      unguarded.map(({ agent }) => agent),
    );
  };
}

/**
 * `record` has lines of `JOB ATTEMPT AGENT UPTIME`. An executor that has only just started may be
 * lost before it has reached its voters: `unguarded` names its agent, and excuses one attempt there.
 */
export function checkCopies(record: string, unguarded: readonly (string | undefined)[]): Copies {
  const jobs = new Map<string, { attempt: number; agent: string; seconds: number }[]>();
  for (const line of record.split("\n").filter(Boolean)) {
    const [job = "", attempt, agent = "", seconds] = line.split(" ");
    append(jobs, job, { attempt: Number(attempt), agent, seconds: Number(seconds) });
  }
  const violations: Violation[] = [];
  let replaced = 0;
  for (const [job, notes] of jobs) {
    const excuses = [...unguarded];
    const late = new Set<number>();
    let newest = 0;
    for (const { attempt, agent, seconds } of notes.sort((a, b) => a.seconds - b.seconds)) {
      newest = Math.max(newest, attempt);
      if (attempt === newest || late.has(attempt)) continue;
      late.add(attempt);
      const detail = `attempt ${attempt} of job ${job} worked on ${agent} at ${seconds}, after ${newest} began`;
      if (excuses.includes(agent)) excuses.splice(excuses.indexOf(agent), 1);
      else violations.push({ kind: "two-copies", detail });
    }
    replaced += new Set(notes.map(({ attempt }) => attempt)).size - 1;
  }
  return { violations, replaced };
}
