/** Sets, lists and removes secrets. No answer has a value. */
import type { Turn } from "../../../actors/turn.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import type { Secret, SecretOwner, SecretResults } from "../../../protocol/secrets.ts";
import { isoTime } from "../../../protocol/time.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { ownedName } from "../state/schedules.ts";
import {
  findSecret,
  type Holder,
  type Secrets,
  type StoredSecret,
  secretId,
  secretNamesOf,
} from "../state/secrets.ts";
import type { JobTable } from "../state/table.ts";
import { specsOfJob } from "../submitting/secrets.ts";

const MIB = 2 ** 20;
/** Secrets, and the length of their values. */
export const MAX_SECRETS_OF_OWNER = { count: 1000, chars: 4 * MIB };
const MAX_SECRETS = { count: 20_000, chars: 64 * MIB };

export function answerAboutSecrets(
  turn: Turn,
  scheduler: Scheduler,
  request: RequestOf<keyof SecretResults>,
): Answer<unknown> {
  switch (request.type) {
    case "setSecret":
      return set(turn, scheduler, request);
    case "removeSecret":
      return remove(scheduler, request);
    case "listSecrets":
      return { result: list(scheduler.table.secrets, request) };
  }
}

function set(turn: Turn, scheduler: Scheduler, request: RequestOf<"setSecret">): Answer<Secret> {
  const { secrets } = scheduler.table;
  const { owner, name, value, user } = request;
  const key = ownedName(user, request.key);
  const secret = { owner, name, value, setAt: Math.round(turn.wallMs), setBy: user };
  if (secrets.keys.has(key)) return { result: show(secrets.all.get(secretId(secret)) ?? secret) };
  const full = whyFull(secrets, secret);
  if (full !== undefined) return refusal("full", full);
  commit(scheduler, { type: "secretSet", key, secret });
  return { result: show(secret) };
}

function whyFull({ all }: Secrets, added: StoredSecret): string | undefined {
  const replaced = all.get(secretId(added));
  const others = [...all.values()].filter((one) => one !== replaced);
  const { kind, name } = added.owner;
  const own = others.filter(({ owner }) => owner.kind === kind && owner.name === name);
  const limits = [
    [`a ${kind}`, own, MAX_SECRETS_OF_OWNER],
    ["the cluster", others, MAX_SECRETS],
  ] as const;
  for (const [who, some, max] of limits) {
    if (some.length >= max.count) return `${who} may have at most ${max.count} secrets`;
    if (some.reduce((sum, { value }) => sum + value.length, added.value.length) > max.chars)
      return `${who} may have at most ${max.chars / MIB} MiB of secrets`;
  }
  return undefined;
}

function remove(
  scheduler: Scheduler,
  request: RequestOf<"removeSecret">,
): Answer<{ name: string }> {
  const { table } = scheduler;
  const { owner, name } = request;
  const key = ownedName(request.user, request.key);
  if (table.secrets.keys.has(key)) return { result: { name } };
  const secret = table.secrets.all.get(secretId(request));
  if (secret === undefined)
    return refusal("not-found", `${spell(owner)} has no secret ${name}: see \`allot secret list\``);
  const user = findUser(table, secret);
  if (user !== undefined) {
    const remedy = "end or change that first, or set the secret to a new value";
    return refusal("conflict", `${user} uses the secret ${name}: ${remedy}`);
  }
  commit(scheduler, { type: "secretRemoved", key, owner, name });
  return { result: { name } };
}

/** A job or a schedule that would be left without. */
function findUser(
  { jobs, schedules, secrets }: JobTable,
  secret: StoredSecret,
): string | undefined {
  const uses = (holder: Holder, specs: () => readonly ComponentSpec[]): boolean =>
    findSecret(secrets, holder, secret.name) === secret &&
    secretNamesOf(specs()).includes(secret.name);
  for (const job of jobs.values())
    if (job.reason === null && uses(job, () => specsOfJob(job))) return `job ${job.id}`;
  for (const { user, name, spec } of schedules.all.values())
    if (uses({ user, role: spec.role }, () => spec.components))
      return `the schedule ${name} of ${user}`;
  return undefined;
}

function list({ all }: Secrets, { ofUser, ofRoles }: RequestOf<"listSecrets">): Secret[] {
  const isWanted = ({ kind, name }: SecretOwner): boolean =>
    kind === "user" ? name === ofUser : ofRoles === "all" || ofRoles.includes(name);
  const found = [...all].filter(([, { owner }]) => isWanted(owner));
  return found.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, secret]) => show(secret));
}

function spell({ kind, name }: SecretOwner): string {
  return kind === "user" ? name : `the role ${name}`;
}

function show({ owner, name, setAt, setBy }: StoredSecret): Secret {
  const whose = { user: null, role: null, [owner.kind]: owner.name };
  return { name, ...whose, setAt: isoTime(setAt), setBy };
}
