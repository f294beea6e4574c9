import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Glance } from "../../src/gateway/dashboard/wire.ts";

export const ClusterContext = createContext<Glance | null>(null);

/** The latest overview, and who is signed in. No view is shown before there is one. */
export function useCluster(): Glance {
  const cluster = useContext(ClusterContext);
  if (cluster === null) throw new Error("a view was shown before the cluster answered");
  return cluster;
}

/** Whether the gateway would let this person read a job's output, and change the job. */
export function useOwns(job: { user: string }): boolean {
  const { user, admin } = useCluster();
  return admin || user === job.user;
}
