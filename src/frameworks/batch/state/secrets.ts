/** The secrets of the table. A job holds only their names, which are looked up at each launch. */
import { keepNewest } from "../../../protocol/collections.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { SecretOwner } from "../../../protocol/secrets.ts";
import type { RecordOf, StoredSnapshot } from "../stored/format.ts";

/** Of the latest changes. */
const MAX_KEYS = 1000;

/** No secret can have this name. It stands for variables that a restore could not decrypt. */
export const LOST_VARIABLES = "(lost)";

export type StoredSecret = RecordOf<"secretSet">["secret"];

export interface Secrets {
  /** By `secretId`. */
  readonly all: Map<string, StoredSecret>;
  readonly keys: Map<string, true>;
}

/** A job, or a schedule's. */
export interface Holder {
  readonly user: string;
  readonly role: string;
}

/** No name holds a space. */
export function secretId({ owner, name }: { owner: SecretOwner; name: string }): string {
  return `${owner.kind} ${owner.name} ${name}`;
}

export function loadSecrets(stored?: StoredSnapshot["secrets"]): Secrets {
  return {
    all: new Map(stored?.all.map((one) => [secretId(one), one])),
    keys: new Map(stored?.keys.map((key) => [key, true])),
  };
}

export function storeSecrets({ all, keys }: Secrets): StoredSnapshot["secrets"] {
  return { all: [...all.values()], keys: [...keys.keys()] };
}

export function changeSecrets(
  { all, keys }: Secrets,
  record: RecordOf<"secretSet" | "secretRemoved">,
): void {
  if (record.type === "secretSet") all.set(secretId(record.secret), record.secret);
  else all.delete(secretId(record));
  keepNewest(keys.set(record.key, true), MAX_KEYS);
}

/** The user's own comes first, so that a teammate cannot put another in its place. */
export function findSecret(
  { all }: Secrets,
  { user, role }: Holder,
  name: string,
): StoredSecret | undefined {
  return (
    all.get(secretId({ owner: { kind: "user", name: user }, name })) ??
    all.get(secretId({ owner: { kind: "role", name: role }, name }))
  );
}

export function secretNamesOf(specs: readonly ComponentSpec[]): string[] {
  return [...new Set(specs.flatMap(({ secrets = {} }) => Object.values(secrets)))];
}

export function missingSecret(
  secrets: Secrets,
  holder: Holder,
  specs: readonly ComponentSpec[],
): string | undefined {
  return secretNamesOf(specs).find((name) => findSecret(secrets, holder, name) === undefined);
}

/** A job that lacks one is on hold, and so launches nothing. */
export function secretVariables(
  secrets: Secrets,
  holder: Holder,
  spec: ComponentSpec,
): Record<string, string> | undefined {
  if (spec.secrets === undefined) return undefined;
  const variables: Record<string, string> = {};
  for (const [variable, name] of Object.entries(spec.secrets)) {
    const secret = findSecret(secrets, holder, name);
    if (secret !== undefined) variables[variable] = secret.value;
  }
  return variables;
}
