import { hashOf } from "../access/auth.ts";

/** How the ids end that allot makes for a user's Mesos frameworks. */
export function markOf({ user }: { readonly user: string }): string {
  return `-u${hashOf(user).slice(0, 12)}`;
}
