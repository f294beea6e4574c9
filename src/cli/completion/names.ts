/** Jobs and names from the cluster, if it answers at once. */
import { setTimeout as sleep } from "node:timers/promises";
import { POLICIES } from "../../allocator/settings.ts";
import type { Api } from "../../client/api.ts";
import type { TokenApi } from "../../client/tokens.ts";

export interface Candidate {
  readonly word: string;
  readonly about?: string;
}

const PATIENCE_MS = 2000;
const MAX_JOBS = 50;
const MAX_NAMES = 5000;

interface Context {
  readonly api: Api;
  readonly tokens: TokenApi;
  /** Those before the word that is being typed. */
  readonly operands: readonly string[];
}

type Source = (context: Context) => Promise<Candidate[]>;

async function jobs({ api }: Context): Promise<Candidate[]> {
  const found: Candidate[] = [{ word: "last", about: "your latest job" }];
  const { user } = await api.status();
  for await (const { id, name, state } of api.listJobs({ user, limit: MAX_JOBS })) {
    found.push({ word: id, about: `${name} (${state})` });
  }
  return found;
}

async function components({ api, operands: [job] }: Context): Promise<Candidate[]> {
  const found = job === undefined ? [] : (await api.showJob(job)).components;
  return found.map(({ name }) => ({ word: name }));
}

/** The built-in ones cannot be stopped. */
async function usersFrameworks({ api }: Context): Promise<Candidate[]> {
  const found = (await api.listFrameworks()).filter(({ id }) => id.includes("/"));
  return found.map(({ name, id }) => ({ word: name, about: id }));
}

async function tokenIds({ tokens }: Context): Promise<Candidate[]> {
  return (await tokens.list()).map(({ id, user, kind }) => ({ word: id, about: user ?? kind }));
}

type Named = { readonly name: string };

function names(list: (api: Api) => Promise<readonly Named[]> | AsyncIterable<Named>): Source {
  return async ({ api }) => {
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
  ["schedule", names((api) => api.listSchedules())],
  ["secret", names((api) => api.secrets.list({}))],
  ["framework", usersFrameworks],
  ["component", components],
  ["token", tokenIds],
]);

export async function namesIn(
  kind: string,
  url: string | undefined,
  operands: readonly string[],
): Promise<Candidate[]> {
  if (kind === "policy") return POLICIES.map((word) => ({ word }));
  const source = SOURCES.get(kind);
  if (!source) return [];
  const { connect, connectForTokens } = await import("../connect.ts");
  const asked = Promise.all([connect({ url }), connectForTokens({ url })]).then(([api, tokens]) =>
    source({ api, tokens, operands }),
  );
  return Promise.race([asked.catch(() => []), sleep(PATIENCE_MS, [])]);
}
