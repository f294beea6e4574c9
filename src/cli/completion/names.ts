/** Jobs and names from the cluster, if it answers at once. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../../client/api.ts";

export interface Candidate {
  readonly word: string;
  readonly about?: string;
}

const PATIENCE_MS = 2000;
const MAX_JOBS = 50;
const MAX_NAMES = 5000;

type Source = (api: Api) => Promise<Candidate[]>;

async function jobs(api: Api): Promise<Candidate[]> {
  const found: Candidate[] = [{ word: "last", about: "your latest job" }];
  const { user } = await api.status();
  for await (const { id, name, state } of api.listJobs({ user, limit: MAX_JOBS })) {
    found.push({ word: id, about: `${name} (${state})` });
  }
  return found;
}

type Named = { readonly name: string };

function names(list: (api: Api) => Promise<readonly Named[]> | AsyncIterable<Named>): Source {
  return async (api) => {
    const found: Candidate[] = [];
    for await (const { name } of await list(api)) {
      if (found.push({ word: name }) === MAX_NAMES) break;
    }
    return found;
  };
}

const SOURCES = new Map<string, Source>([
  ["job", jobs],
  ["after", jobs],
  ["after-any", jobs],
  ["agent", names((api) => api.listAgents())],
  ["role", names((api) => api.listRoles())],
  ["image", names((api) => api.listImages())],
  ["framework", names((api) => api.listFrameworks())],
]);

export async function namesIn(kind: string, url: string | undefined): Promise<Candidate[]> {
  const source = SOURCES.get(kind);
  if (!source) return [];
  const { connect } = await import("../connect.ts");
  const asked = connect({ url }).then(source);
  return Promise.race([asked.catch(() => []), sleep(PATIENCE_MS, [])]);
}
