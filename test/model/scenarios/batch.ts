/** The batch framework's schedulers take over from each other. */
import { type Bug, broken, sendsBeforeStoring } from "../broken.ts";
import { ENDLESS } from "../host.ts";
import { cancel, submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

export const frameworkFailover: Scenario = {
  name: "framework failover with updates in flight",
  schedulers: 2,
  settings: { frameworkSilenceMs: 1000 },
  requests: [submit("ann")],
  timeOut: ["master-1"],
  crash: { "batch-1": "stays down" },
  slow: { writes: ["batch-1", "batch-2"] },
  shows: [SUCCEEDED, NEVER_STARTED, "batch fenced"],
  bounds: upTo(1, { crashes: 1, timeouts: 1 }),
  deepBounds: upTo(2, { crashes: 1, timeouts: 1 }),
};

export const cancelAcrossRestart: Scenario = {
  name: "a cancel across a scheduler's restart",
  settings: { frameworkSilenceMs: 1000 },
  requests: [submit("ann", { command: [ENDLESS] }), cancel("ann", 1)],
  crash: { "batch-1": "restarts" },
  slow: { writes: ["batch-1"] },
  shows: ["cancelled (cancelled)", NEVER_STARTED],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 2 }),
};

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler that answers before it has stored",
    scenario: frameworkFailover,
    change: { actors: broken("batch", sendsBeforeStoring) },
    breaks: "all work can finish",
    says: /the user is answered.*0 jobs of 1 are stored/s,
  },
];
