import { MARKS, needs } from "../../src/protocol/capabilities.ts";
import { componentSpecSchema } from "../../src/protocol/job-spec.ts";
import { programSchema } from "../../src/protocol/slot.ts";

/** From now on, `cwd` counts as something that the first release could not do. Call it first. */
export function pretendCwdIsNew() {
  for (const { cwd } of [programSchema.shape, componentSpecSchema.shape]) {
    MARKS.set(cwd, MARKS.get(needs("capabilities", cwd)));
  }
}
