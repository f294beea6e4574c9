/**
 * Users' files in the store of blobs. Under `files/USER/` are:
 *
 * - `sent/HEX/…`: a tar whose SHA-256 is HEX. As an image is, it is kept in parts, with a manifest
 *   that comes last. The empty `used` is stored anew at each use.
 * - `results/JOB/COMPONENT/INDEX`: a tar of what the task's last attempt collected.
 */
import { fromToken, toToken } from "../protocol/address.ts";

export const FILES_PREFIX = "files/";
/** Of one archive, either way. */
export const MAX_ARCHIVE_BYTES = 64 * 2 ** 30;

export interface Sent {
  readonly user: string;
  /** Of the tar. Only its user and the agents of its tasks learn it. */
  readonly digest: string;
}

export interface Result {
  readonly user: string;
  readonly job: string;
  readonly component: string;
  readonly index: number;
}

function prefixOfUser(user: string): string {
  return `${FILES_PREFIX}${toToken(user)}/`;
}

export function userOf(name: string): string {
  return fromToken(name.split("/")[1] ?? "");
}

/** Without `part`, what the names of all its parts start with. */
export function sentName({ user, digest }: Sent, part = ""): string {
  return `${prefixOfUser(user)}sent/${digest.slice("sha256:".length)}/${part}`;
}

/** Each upload has parts of its own, so that one that goes wrong spoils no other. */
export function partName(sent: Sent, upload: string, number: number): string {
  return sentName(sent, `${upload}-${number}`);
}

export function parseSentName(name: string): Sent | undefined {
  const hex = /^files\/[\w-]+\/sent\/([0-9a-f]{64})\/[\w-]+$/.exec(name)?.[1];
  return hex === undefined ? undefined : { user: userOf(name), digest: `sha256:${hex}` };
}

export function resultsPrefix({ user, job }: Pick<Result, "user" | "job">): string {
  return `${prefixOfUser(user)}results/${job}/`;
}

export function resultName(result: Result): string {
  return `${resultsPrefix(result)}${result.component}/${result.index}`;
}

export function parseResultName(name: string): Result | undefined {
  const [, job, component, index] =
    /^files\/[\w-]+\/results\/(\d+)\/([^/]+)\/(\d+)$/.exec(name) ?? [];
  if (job === undefined || component === undefined) return undefined;
  const result = { user: userOf(name), job, component, index: Number(index) };
  // Each result has one spelling.
  return resultName(result) === name ? result : undefined;
}
