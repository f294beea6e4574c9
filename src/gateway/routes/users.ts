/** Putting someone out. Each step can be repeated, so a request that is cut off is sent again. */
import type { RemovedUser } from "../../api/users.ts";
import { ownerOf } from "../../frameworks/library/ids.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { Token } from "../../protocol/tokens.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";
import { markOf } from "../relay/mesos-ids.ts";

export const USER_ROUTES = [
  json({
    id: "removeUser",
    method: "DELETE",
    path: "/v1/users/{name}",
    summary:
      "Revoke a user's tokens, and end all their schedules, jobs, services and frameworks. Their data stays.",
    access: "admin",
    takesKey: true,
    result: "RemovedUser",
    async answer({ cluster, caller, target: name, key }) {
      if (name === caller.user) throw new HttpError("conflict", "you cannot remove yourself");
      const all = await cluster.master({ type: "listTokens" });
      const own = all.filter(({ user }) => user === name);
      if (own.some(({ kind }) => kind === "owner")) {
        const remedy = "revoke that token by its id first";
        throw new HttpError("conflict", `${name} owns a master's state folder: ${remedy}`);
      }
      // In this order, nothing is left that could bring back what a later step ends.
      for (const { id } of own) await unlessGone(cluster.master({ type: "revokeToken", id }));
      const schedules = await removeSchedules(cluster, name, key);
      const cancelled = await cancelJobs(cluster, name);
      const frameworks = await stopFrameworks(cluster, name);
      const kept = await findData(cluster, name);
      const warnings = await findRisks(cluster, name, all);
      const tokens = own.map(({ id }) => id);
      return { name, tokens, schedules, cancelled, frameworks, kept, warnings };
    },
  }),
];

async function unlessGone(removal: Promise<unknown>): Promise<void> {
  await removal.catch((error: unknown) => {
    if (!(error instanceof HttpError && error.code === "not-found")) throw error;
  });
}

async function removeSchedules(cluster: Cluster, user: string, key: string): Promise<string[]> {
  const names: string[] = [];
  for (let cursor: string | undefined; ; ) {
    const request = { type: "listSchedules", ofUser: user, cursor, limit: MAX_PAGE } as const;
    const page = await cluster.batch(request);
    names.push(...page.schedules.map(({ name }) => name));
    if (page.cursor === null) break;
    cursor = page.cursor;
  }
  for (const name of names)
    await unlessGone(cluster.batch({ type: "removeSchedule", user, name, key: `${key} ${name}` }));
  return names;
}

async function cancelJobs(cluster: Cluster, ofUser: string): Promise<number> {
  for (let cancelled = 0; ; ) {
    const some = await cluster.batch({ type: "cancelJobs", ofUser });
    if (some.cancelled === 0) return cancelled;
    cancelled += some.cancelled;
  }
}

/** Their tasks would otherwise run on until a failover timeout, which may be days. */
async function stopFrameworks(cluster: Cluster, user: string): Promise<string[]> {
  const ids = (await cluster.master({ type: "listFrameworks" }))
    .map(({ id }) => id)
    .filter((id) => ownerOf(id) === user || id.endsWith(markOf({ user })));
  for (const id of ids) await unlessGone(cluster.master({ type: "removeFramework", id }));
  return ids;
}

async function findData(cluster: Cluster, user: string): Promise<RemovedUser["kept"]> {
  const namesOf = (all: readonly { name: string }[]): string[] => all.map(({ name }) => name);
  const images = await cluster.master({ type: "listImages" });
  return {
    secrets: namesOf(await cluster.batch({ type: "listSecrets", ofUser: user, ofRoles: [] })),
    volumes: namesOf(await cluster.batch({ type: "listVolumes", user })),
    images: namesOf(images.filter((image) => image.user === user)),
  };
}

/** `tokens` are everyone's, from before theirs were revoked. */
async function findRisks(cluster: Cluster, user: string, tokens: readonly Token[]) {
  const own = tokens.filter((token) => token.user === user);
  const roles = own.length > 0 ? [user, ...own.flatMap((token) => token.roles)] : [];
  const ofRoles = own.some(({ admin }) => admin) ? "all" : roles;
  const secrets = await cluster.batch({ type: "listSecrets", ofRoles });
  const known = secrets.map(({ name, role }) => `${name} of ${role}`);
  const made = tokens.filter((token) => token.createdBy === user && token.user !== user);
  const ids = made.map(({ id }) => id);
  return [
    ...(known.length > 0 ? [`${user} could read these secrets of roles: ${known.join(", ")}`] : []),
    ...(ids.length > 0 ? [`${user} made these tokens, which still work: ${ids.join(", ")}`] : []),
  ];
}
