/** Jobs as bytes: finished ones are kept so, and a snapshot copies them without reading them. */
import { pack, unpack } from "../../protocol/codec.ts";
import type * as view from "../../protocol/views.ts";
import type { Component, Job, Live, Tries } from "./job.ts";
import { showJob } from "./views.ts";

export type FinalState = Exclude<view.JobState, "pending" | "running">;

export interface Archived extends Pick<Job, "id" | "user" | "key" | "reason" | "name" | "role"> {
  readonly state: FinalState;
  readonly isApplication: boolean;
  /** What `job show` says, apart, so that a list need not unpack the rest. */
  readonly view: Uint8Array;
  readonly body: Uint8Array;
}

/** A job with no Map in it. */
export type FlatJob = Omit<Job, "live" | "components"> & {
  readonly live: [number, Omit<Live, "phase">][];
  readonly components: (Omit<Component, "tries"> & { readonly tries: [number, Tries][] })[];
};

export function flatten(job: Job): FlatJob {
  return {
    ...job,
    live: [...job.live].map(([attempt, { component, ordinal, agent, ports }]) => [
      attempt,
      { component, ordinal, agent, ports },
    ]),
    components: job.components.map((component) => ({ ...component, tries: [...component.tries] })),
  };
}

/** Bytes are copied, as they are views of a whole snapshot or archive. */
export function inflate(flat: FlatJob): Job {
  const live = flat.live.map(([attempt, one]): [number, Live] => [
    attempt,
    { ...one, phase: "launching" },
  ]);
  return {
    ...flat,
    live: new Map(live),
    components: flat.components.map((component) => ({
      ...component,
      fates: new Uint8Array(component.fates),
      tries: new Map(component.tries),
    })),
  };
}

export function archive(job: Job, state: FinalState): Archived {
  const { id, user, key, reason, name, role } = job;
  const [view, body] = [pack(showJob(job)), pack(flatten(job))];
  return {
    id,
    user,
    key,
    reason,
    name,
    role,
    state,
    isApplication: job.app !== undefined,
    view,
    body,
  };
}

export function unarchive({ body }: Archived): Job {
  return inflate(unpack(body) as FlatJob);
}

export function showArchived(archived: Archived): view.Job {
  return unpack(archived.view) as view.Job;
}
