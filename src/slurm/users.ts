/** The numbers of users and groups. allot knows only names, so these are this machine's. */
import { spawnSync } from "node:child_process";
import { ensure } from "../protocol/collections.ts";

/** Of `nobody`, for a user who has no account here. */
const NO_ID = 65_534;

const entries = new Map<string, string[]>();

/** Through `getent`, as a site's accounts may be in LDAP. Empty if there is none. */
function lookUp(database: "passwd" | "group", key: string): string[] {
  return ensure(entries, `${database} ${key}`, () => {
    const { status, stdout } = spawnSync("getent", ["--", database, key], { encoding: "utf8" });
    return status === 0 ? stdout.split(":") : [];
  });
}

export const uidOf = (user: string): number => Number(lookUp("passwd", user)[2] ?? NO_ID);
export const gidOf = (user: string): number => Number(lookUp("passwd", user)[3] ?? NO_ID);
export const groupOf = (user: string): string => lookUp("group", `${gidOf(user)}`)[0] ?? "nobody";

/** Of a name or a number. */
export function userNamed(typed: string): string {
  return /^\d+$/.test(typed) ? (lookUp("passwd", typed)[0] ?? typed) : typed;
}
