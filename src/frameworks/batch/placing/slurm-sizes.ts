/** The variables that tell a Slurm script what it was given, which only its launch settles. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { SCALE } from "../../../protocol/resources.ts";
import type { Place } from "./places.ts";

/** Like `4(x2),3`. */
function inRuns(counts: readonly number[]): string {
  const runs: [count: number, length: number][] = [];
  for (const count of counts) {
    const last = runs.at(-1);
    if (last?.[0] === count) last[1] += 1;
    else runs.push([count, 1]);
  }
  return runs.map(([count, length]) => (length > 1 ? `${count}(x${length})` : count)).join(",");
}

function wholeUnits({ resources }: Pick<Place, "resources">, name: string): number {
  return Math.ceil((resources[name] ?? 0) / SCALE);
}

/** `places` are those of its nodes. The script runs on the first. */
export function sizeVariables(
  spec: ComponentSpec,
  places: readonly Place[],
): Record<string, string> {
  const { env, whole, spread } = spec;
  const first = places[0] as Place;
  const cpus = places.map((place) => wholeUnits(place, "cpus"));
  const [gpus, mem] = [wholeUnits(first, "gpus"), wholeUnits(first, "mem")];
  const variables: Record<string, string> = {
    SLURM_JOB_NUM_NODES: `${places.length}`,
    SLURM_NNODES: `${places.length}`,
    SLURM_CPUS_ON_NODE: `${cpus[0]}`,
    SLURM_JOB_CPUS_PER_NODE: inRuns(cpus),
  };
  if (gpus > 0) variables.SLURM_GPUS_ON_NODE = `${gpus}`;
  if (mem > 0 && !env.SLURM_MEM_PER_CPU && !env.SLURM_MEM_PER_GPU)
    variables.SLURM_MEM_PER_NODE = `${mem}`;
  // A flag or an update may have changed the CPUs, and scripts size their thread pools by this.
  const sharers = spread ? 1 : Number.parseInt(env.SLURM_TASKS_PER_NODE ?? "", 10) || 1;
  const perTask = Math.max(1, Math.floor(wholeUnits(spec, "cpus") / sharers));
  if (env.SLURM_CPUS_PER_TASK) variables.SLURM_CPUS_PER_TASK = `${perTask}`;
  const usual = Math.max(1, Math.floor(Number(env.SLURM_CPUS_ON_NODE) / sharers));
  const isAlone = whole === "agent" && !spread && sharers === 1 && !env.SLURM_CPUS_PER_TASK;
  if (env.OMP_NUM_THREADS === `${usual}`)
    variables.OMP_NUM_THREADS = `${isAlone ? cpus[0] : perTask}`;
  if (spread) variables.SLURM_TASKS_PER_NODE = inRuns(places.map(({ ranks = 1 }) => ranks));
  // As in Slurm, so that mpirun fills the nodes.
  else if (whole === "agent" && !env.SLURM_NTASKS)
    variables.SLURM_TASKS_PER_NODE = inRuns(cpus.map((all) => Math.floor(all / perTask)));
  return variables;
}
