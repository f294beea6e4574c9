/** Tasks that make way for others. */
import { ENDLESS } from "../host.ts";
import { cancel, guarantee, submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

export const revocationAgainstFinish: Scenario = {
  name: "revocation against finish",
  setUp: [guarantee("bob", 1), submit("ann", { onPreempt: "requeue" })],
  requests: [submit("bob")],
  timeOut: ["executor-1"],
  slow: { exits: true },
  shows: [SUCCEEDED, "preempted (preempted)", "SIGTERM too late", "SIGKILL"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(3, { timeouts: 1 }),
};

export const suspensionAgainstFinish: Scenario = {
  name: "interactive preemption against finish",
  setUp: [submit("ann")],
  requests: [submit("bob", { interactive: true })],
  slow: { exits: true },
  shows: [SUCCEEDED, "freeze", "freeze too late", "thaw"],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

export const suspensionAgainstCancel: Scenario = {
  name: "interactive preemption against cancel",
  setUp: [submit("ann", { command: [ENDLESS] })],
  requests: [submit("bob", { interactive: true }), cancel("ann", 1)],
  shows: [SUCCEEDED, "cancelled (cancelled)", "freeze", "thaw"],
  bounds: upTo(1),
  deepBounds: { drops: 2, delays: 1, total: 2 },
};
