/** The options that are not simply obeyed. Any other is read by the part that it concerns. */
import { isKnownDistribution } from "./distribution.ts";
import type { Reading } from "./reading.ts";

const BINDING = "allot counts CPUs and devices, and knows no sockets, cores or threads";
const TOPOLOGY = "allot chooses agents without regard to their network";
const POWER = "allot leaves the speed of processors as it is";

/** The job gives the same result without them. Each has a notice, with this reason. */
export const HINTS = byOption({
  "cores-per-socket core-spec extra-node-info gpu-bind gres-flags hint mem-bind": BINDING,
  "ntasks-per-core ntasks-per-socket sockets-per-node thread-spec threads-per-core": BINDING,
  "contiguous network spread-job switches": TOPOLOGY,
  "cpu-freq gpu-freq power": POWER,
  "acctg-freq profile": "see `allot top` for what a job uses",
  "cluster-constraint delay-boot mcs-label": "allot has no such thing",
  qos: "limits belong to roles here",
  reservation: "allot has no reservations, so the job queues as any other",
  tmp: "room on an agent's disk is not reserved",
});

/** Each with what to do in its place. */
export const REFUSED = byOption({
  batch: "give the features of all its nodes with --constraint",
  "bb bbf": "allot has no burst buffers",
  container: "use allot submit --image",
  deadline: "give it a time limit, and cancel it if it starts too late",
  "export-file": "use --export",
  "gid uid": "a job runs as the user of its token",
  nodefile: "use --nodelist",
  reboot: "allot restarts no machine",
});

/** They ask the command for something other than a job, which only sbatch does. */
export const ONLY_FOR_SBATCH = byOption({
  "test-only": "use allot plan",
  wait: "use allot run",
  wrap: "put the command in the script",
});

function byOption(reasons: Readonly<Record<string, string>>): ReadonlyMap<string, string> {
  return new Map(
    Object.entries(reasons).flatMap(([names, why]) => names.split(" ").map((name) => [name, why])),
  );
}

export function checkOptions(reading: Reading, isOwnCommand: boolean): void {
  for (const name of reading.directives.keys()) {
    const instead = REFUSED.get(name) ?? (isOwnCommand ? ONLY_FOR_SBATCH.get(name) : undefined);
    if (instead !== undefined) reading.refuse(name, `is not supported: ${instead}`);
    else if (HINTS.has(name)) reading.note(name, `is ignored: ${HINTS.get(name)}`);
  }
  if (!isKnownDistribution(reading.text("distribution") ?? "block"))
    reading.note("distribution", "is ignored: ranks fill one node after another");
  if (reading.text("kill-on-invalid-dep")?.toLowerCase().startsWith("n"))
    reading.note("kill-on-invalid-dep", "is ignored: a job that can never start is cancelled");
}
