import { createHash } from "node:crypto";

/** Clients fill these in from their own, so the same job from another process may differ in them. */
const INHERITED = new Set(["PATH", "LANG"]);
const LENGTH = 16;

/** Tells a job file that is sent again from another, whatever the order of its keys. */
export function fingerprintOf(checkedFile: unknown): string {
  const text = JSON.stringify(inOrder(checkedFile));
  return createHash("sha256").update(text).digest("base64url").slice(0, LENGTH);
}

function inOrder(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.entries(value)
    .filter(([key]) => !INHERITED.has(key))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, inner]) => [key, inOrder(inner)]);
}
