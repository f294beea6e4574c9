/** Sessions between actors. */
import { submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

export const lateAcknowledgements: Scenario = {
  name: "acknowledgements as frames of their own",
  requests: [submit("ann")],
  slow: { acknowledgements: true },
  shows: [SUCCEEDED],
  bounds: upTo(1),
  deepBounds: upTo(3),
};
