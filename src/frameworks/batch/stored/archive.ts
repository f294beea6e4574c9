/** Finished jobs are kept as bytes, and a snapshot copies them without reading them. */
import { pack, unpack } from "../../../protocol/codec.ts";
import type * as view from "../../../protocol/views.ts";
import { showJob } from "../answering/views.ts";
import { NO_STATUSES, STATUSES } from "../state/component.ts";
import type { Archived, FinalState } from "../state/history.ts";
import { isApplication, type Job } from "../state/job.ts";
import type { Page } from "../state/results.ts";
import type { FinishedParts, StoredComponent } from "./job-format.ts";
import { packJob, storeJob, unpackJob } from "./jobs.ts";

type Heading = FinishedParts[0];

export function archive(job: Job, state: FinalState): Archived {
  const { id, user, key, reason, name, role } = job;
  const { pages, tail } = job.results;
  const heading: Heading = [id, user, key, reason, name, role, state, isApplication(job)];
  const stored = storeJob(job);
  stored.components = stored.components.map(withoutLikeStatuses);
  stored.results = { tail };
  const parts: FinishedParts = [heading, pack(showJob(job)), packJob(stored)];
  return archivedOf(heading, pack(parts), pages);
}

export function partsOf(bytes: Uint8Array): FinishedParts {
  return unpack(bytes) as FinishedParts;
}

export function readArchived(bytes: Uint8Array, pages: Page[]): Archived {
  return archivedOf(partsOf(bytes)[0], bytes, pages);
}

function archivedOf(heading: Heading, bytes: Uint8Array, pages: Page[]): Archived {
  const [id, user, key, reason, name, role, state, isApplication] = heading;
  return { id, user, key, reason, name, role, state, isApplication, bytes, pages };
}

/** Most arrays end with one status for all, which then needs no byte for each. */
function withoutLikeStatuses(component: StoredComponent): StoredComponent {
  const rest = STATUSES.find((status) => component.counts[status] === component.size);
  return rest === undefined ? component : { ...component, rest, fates: NO_STATUSES };
}

export function unarchive({ bytes, pages }: Archived): Job {
  const job = unpackJob(partsOf(bytes)[2]);
  job.results.pages = pages;
  return job;
}

export function showArchived({ bytes }: Archived): view.Job {
  return unpack(partsOf(bytes)[1]) as view.Job;
}
