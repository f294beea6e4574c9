import type { Logger } from "../../runtime/log.ts";
import { CgroupPool } from "./cgroup.ts";
import type { Isolator } from "./enclosure.ts";
import { findHierarchy, findOwnCgroups } from "./own-cgroups.ts";
import { sessionIsolator } from "./session.ts";

interface Options {
  readonly cgroups?: boolean | undefined;
  readonly log: Logger;
}

/** Cgroups where they can be had, and otherwise sessions. */
export function chooseIsolator({ cgroups, log }: Options, hasGpus: boolean): Isolator {
  const hierarchy = cgroups === false ? undefined : findHierarchy(findOwnCgroups(), hasGpus);
  if (hierarchy === undefined || "obstacle" in hierarchy) return sessionIsolator;
  try {
    return new CgroupPool(hierarchy);
  } catch (error) {
    log.warn({ err: error }, "cannot make cgroups: tasks get process groups");
    return sessionIsolator;
  }
}
