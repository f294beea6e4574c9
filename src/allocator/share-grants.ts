/** A share's grants, in order of age. One is removed by its place, which costs less than a hash. */
import type { Grant, Share } from "./state.ts";

export function* grantsOf({ grants }: Share): Generator<Grant> {
  for (const grant of grants) if (grant !== null) yield grant;
}

export function listGrant(grant: Grant): void {
  grant.place = grant.share.grants.push(grant) - 1;
}

/** False if it has been removed already. */
export function unlistGrant(grant: Grant): boolean {
  const { share, place } = grant;
  const { grants } = share;
  if (place < 0) return false;
  grant.place = -1;
  if (place === grants.length - 1) {
    grants.pop();
  } else {
    grants[place] = null;
    share.gaps += 1;
  }
  if (2 * share.gaps > grants.length) closeGaps(share);
  return true;
}

function closeGaps(share: Share): void {
  const { grants } = share;
  let kept = 0;
  for (const grant of grants) {
    if (grant === null) continue;
    grant.place = kept++;
    grants[grant.place] = grant;
  }
  grants.length = kept;
  share.gaps = 0;
}
