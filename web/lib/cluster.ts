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

/** Of a job or a schedule. */
interface Owned {
  readonly user: string;
  readonly role: string;
  readonly shared?: boolean | undefined;
}

/** What the gateway would let this person do, so that nothing else is offered. */
export function rightsTo({ user, admin, isReadOnly, ownRoles }: Glance, owned: Owned) {
  const owns = admin || user === owned.user;
  const hasRole = admin || user === owned.role || ownRoles.includes(owned.role);
  const isTeam = owns || (owned.shared === true && hasRole);
  return {
    seesAll: owns,
    readsOutput: isTeam,
    cancels: isTeam && !isReadOnly,
    rollsBack: isTeam && hasRole && !isReadOnly,
    holds: owns && !isReadOnly,
    /** To release or to retry. */
    starts: owns && hasRole && !isReadOnly,
  };
}

export function useRights(owned: Owned): ReturnType<typeof rightsTo> {
  return rightsTo(useCluster(), owned);
}
