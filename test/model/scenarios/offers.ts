/** Offers, and the queues in slots. */
import { release } from "../../../src/allocator/grants.ts";
import { type Bug, broken } from "../broken.ts";
import { submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, upTo } from "../scenario.ts";
import { hoarder } from "../schedulers.ts";

export const acceptAgainstRescind: Scenario = {
  name: "accept against rescind",
  settings: { offerTimeoutMs: 1000 },
  requests: [submit("ann"), submit("bob")],
  timeOut: ["master-1"],
  shows: [SUCCEEDED, "dropped (offer-rescinded)"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(2, { timeouts: 2 }),
};

export const unansweredOffer: Scenario = {
  name: "an offer that is never answered",
  settings: { offerTimeoutMs: 1000 },
  frameworks: { hoarder },
  requests: [submit("ann")],
  timeOut: ["master-1"],
  shows: [SUCCEEDED],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(2, { timeouts: 2 }),
};

export const queueAgainstRecall: Scenario = {
  name: "short tasks in a slot against a recall",
  setUp: [submit("ann", { count: 4 })],
  requests: [submit("bob")],
  timeOut: ["executor-1"],
  shows: [SUCCEEDED, "started from a slot's queue", "dropped (recalled)"],
  bounds: { timeouts: 1, total: 1 },
  deepBounds: upTo(1, { timeouts: 1 }),
};

export const BUGS: readonly Bug[] = [
  {
    name: "a master that does not count its offers",
    scenario: acceptAgainstRescind,
    change: {
      actors: broken("master", {
        before({ lead }) {
          for (const { grant } of lead?.offers.values() ?? []) {
            release(lead.allocator, grant, 0);
          }
        },
      }),
    },
    breaks: "no resource is lent twice",
    says: /lends 2 CPUs on agent-1, which has 1 CPU/,
  },
  {
    name: "a master that never takes an offer back",
    scenario: unansweredOffer,
    change: { settings: { offerTimeoutMs: Infinity } },
    breaks: "all work can finish",
    says: /job 1 has not ended; master-1 holds offer/,
  },
];
