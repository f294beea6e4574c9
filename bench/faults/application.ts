/** An application of a fault run, and what must hold of it once all is healed. */
import type { Task } from "../../src/protocol/views.ts";
import type { Violation } from "./check.ts";

const COUNT = 4;

/** Each instance crashes once. After that, its command line says which attempt it is. */
const SCRIPT = `
echo "$ALLOT_TASK_INDEX $ALLOT_ATTEMPT" >>"$RECORD"
[ "$ALLOT_ATTEMPT" != 1 ] || { sleep $((3 + 2 * ALLOT_TASK_INDEX)); exit 1; }
exec sleep 86400 "$ALLOT_TASK_INDEX" "$ALLOT_ATTEMPT"`;

export function applicationFile(record: string) {
  const web = {
    command: SCRIPT,
    service: true,
    count: COUNT,
    env: { RECORD: record },
    grace: "1s",
  };
  return { name: "application", type: "big-data", components: { web } };
}

export interface ServiceEvidence {
  readonly shown: readonly Pick<Task, "index" | "state" | "attempts" | "agent">[];
  /** Lines of `INDEX ATTEMPT`, one for each start. */
  readonly record: string;
  /** Like `agent-1: PID COMMAND`. */
  readonly processes: readonly string[];
}

export function checkService(
  { shown, record, processes }: ServiceEvidence,
  count = COUNT,
): Violation[] {
  const violations: Violation[] = [];
  const starts = record.split("\n").filter(Boolean);
  for (const start of starts.filter((line, at) => starts.indexOf(line) < at))
    violations.push({ kind: "started-twice", detail: `instance and attempt ${start}` });
  const alive = processes.flatMap((line) => {
    const [, agent, attempt] = /^(\S+): \d+ sleep 86400 (\d+ \d+)$/.exec(line) ?? [];
    return attempt === undefined ? [] : `${attempt} on ${agent}`;
  });
  const running = shown
    .filter(({ state }) => state === "running")
    .map(({ index, attempts, agent }) => `${index} ${attempts} on ${agent}`);
  for (const dead of running.filter((one) => !alive.includes(one)))
    violations.push({ kind: "dead-but-running", detail: `instance and attempt ${dead}` });
  if (running.length !== count || alive.length !== count) {
    const detail = `of ${count} instances, allot shows [${running}], and [${alive}] are alive`;
    violations.push({ kind: "wrong-count", detail });
  }
  return violations;
}
