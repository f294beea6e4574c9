/** What Slurm's commands say of the cluster itself. */

export const CLUSTER_NAME = "allot";

/** How long squeue shows a job that has ended, as Slurm's `MinJobAge` does. */
export const MIN_JOB_AGE_SECONDS = 300;

/** There is one cluster, whatever `--clusters` calls it. */
export function clusterNamed(list: string): string {
  const [first = ""] = list.split(",");
  return first === "" || first === "all" ? CLUSTER_NAME : first;
}
