/** Jobs as bytes: finished ones are kept so, and a snapshot copies them without reading them. */
import { pack, unpack } from "../../../protocol/codec.ts";
import type * as view from "../../../protocol/views.ts";
import { showJob } from "../answering/views.ts";
import { type Component, FATES, type Job, type Live, NO_FATES, type Tries } from "../state/job.ts";
import type { Page } from "../state/results.ts";

export type FinalState = Exclude<view.JobState, "pending" | "running">;

export interface Archived extends Pick<Job, "id" | "user" | "key" | "reason" | "name" | "role"> {
  readonly state: FinalState;
  readonly isApplication: boolean;
  /** A packed `Parts`. */
  readonly bytes: Uint8Array;
  /** Apart, so that they can be thinned. */
  readonly pages: Page[];
}

type FlatComponent = Omit<Component, "tries"> & { readonly tries: [number, Tries][] };

/** A job with no Map in it. */
export type FlatJob = Omit<Job, "live" | "components"> & {
  readonly live: [number, Omit<Live, "phase">][];
  readonly components: FlatComponent[];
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
      fates: component.fates.length === 0 ? NO_FATES : new Uint8Array(component.fates),
      tries: new Map(component.tries),
    })),
  };
}

type Heading = [
  id: number,
  user: string,
  key: string,
  reason: string | null,
  name: string,
  role: string,
  state: FinalState,
  isApplication: boolean,
];

/** The view is what `job show` says, apart, so that a list need not unpack the body. */
type Parts = [heading: Heading, view: Uint8Array, body: Uint8Array];

export function archive(job: Job, state: FinalState): Archived {
  const { id, user, key, reason, name, role } = job;
  const { pages, tail } = job.results;
  const flat = flatten(job);
  const heading: Heading = [id, user, key, reason, name, role, state, job.app !== undefined];
  const body = { ...flat, components: flat.components.map(withoutLikeFates), results: { tail } };
  return archivedOf(
    heading,
    pack([heading, pack(showJob(job)), pack(body)] satisfies Parts),
    pages,
  );
}

export function readArchived(bytes: Uint8Array, pages: Page[]): Archived {
  return archivedOf((unpack(bytes) as Parts)[0], bytes, pages);
}

function archivedOf(heading: Heading, bytes: Uint8Array, pages: Page[]): Archived {
  const [id, user, key, reason, name, role, state, isApplication] = heading;
  return { id, user, key, reason, name, role, state, isApplication, bytes, pages };
}

/** Most arrays end with one fate for all, which then needs no byte for each. */
function withoutLikeFates(component: FlatComponent): FlatComponent {
  const rest = FATES.find((fate) => component.counts[fate] === component.size);
  return rest === undefined ? component : { ...component, rest, fates: NO_FATES };
}

export function unarchive({ bytes, pages }: Archived): Job {
  const flat = unpack((unpack(bytes) as Parts)[2]) as FlatJob;
  return inflate({ ...flat, results: { pages, tail: flat.results.tail } });
}

export function showArchived(archived: Archived): view.Job {
  return unpack((unpack(archived.bytes) as Parts)[1]) as view.Job;
}
