/**
 * The tokens by which tasks call the cluster. Each is derived from its job's secret, which never
 * leaves the scheduler, so nothing is stored for an attempt and one token gives away no other.
 */
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { ensure, keepNewest } from "../../../protocol/collections.ts";
import { type Answer, refusal } from "../../../protocol/requests.ts";
import { JOB_TOKEN_PREFIX } from "../../../protocol/tokens.ts";
import type * as view from "../../../protocol/views.ts";
import { indexOf, triesOf } from "../state/component.ts";
import { attemptId, componentOf, type Job, type LiveAttempt } from "../state/job.ts";
import { secretNamesOf } from "../state/secrets.ts";
import type { JobTable } from "../state/table.ts";

const SIGNATURE_BYTES = 16;

const MAX_KEYED = 16;

/** Taking in the key is half of the work, and an array signs with one key again and again. */
const keyed = new Map<string, ReturnType<typeof hmac.create>>();

function sign(key: string, text: string): string {
  const ready = ensure(keyed, key, () => hmac.create(sha256, key)).clone();
  keepNewest(keyed, MAX_KEYED);
  return bytesToHex(ready.update(text).digest().subarray(0, SIGNATURE_BYTES));
}

/** `seed` is random, and lasts as long as the scheduler's process. */
export function secretFor(seed: string, job: number): string {
  return sign(seed, `${job}`);
}

/** `id` is the attempt's. The task is named too, for a process that outlives its attempt in a dump. */
export function tokenOf(secret: string, id: string, component: number, ordinal: number): string {
  const claim = `${id}.${component}.${ordinal}`;
  return `${JOB_TOKEN_PREFIX}${claim}_${sign(secret, claim)}`;
}

export function identifyTask({ jobs }: JobTable, token: string): Answer<view.CallingTask> {
  const [claim = ""] = token.slice(JOB_TOKEN_PREFIX.length).split("_");
  const [id = 0, attempt = 0, component = 0, ordinal = 0] = claim.split(".").map(Number);
  const job = jobs.get(id);
  const secret = job?.origin?.secret;
  const real = job && secret && tokenOf(secret, attemptId(job, attempt), component, ordinal);
  // Compared by signature, so that the time that this takes tells nothing of the real one.
  const isReal = real && sign(real, real) === sign(real, token);
  const found = job && isReal && findAttempt(job, attempt, component, ordinal);
  if (!found) return refusal("forbidden", "this token is not that of a task that still runs");
  const own = componentOf(job, found[1]);
  const task = { component: own.spec.name, index: indexOf(own, ordinal) };
  const { user, role } = job;
  const secrets = secretNamesOf(
    job.components.flatMap(({ spec, replicas }) => (replicas?.isRemoved ? [] : spec)),
  );
  const about = { user, role, id: `${id}`, attempt: attemptId(job, found[0]) };
  return { result: { ...about, ...task, ...(secrets.length > 0 && { secrets }) } };
}

function findAttempt(
  job: Job,
  attempt: number,
  component: number,
  ordinal: number,
): [number, LiveAttempt] | undefined {
  const live = job.live.get(attempt);
  if (live !== undefined) return [attempt, live];
  const own = componentOf(job, { component });
  // A restored container still has the environment of the attempt that was dumped.
  if (!own.hasDumps || triesOf(own, ordinal).checkpoint === undefined) return undefined;
  return [...job.live].find(([, one]) => one.component === component && one.ordinal === ordinal);
}
