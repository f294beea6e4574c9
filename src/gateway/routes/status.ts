import { healthOf } from "../health/warnings.ts";
import { isMinimal } from "../http/prefer.ts";
import { json } from "../http/route.ts";

const NO_LEADER = { leader: null, epoch: 0, agents: 0, readyAgents: 0, total: {}, used: {} };

export const STATUS_ROUTE = json({
  id: "status",
  method: "GET",
  path: "/v1/status",
  summary:
    "The cluster's size and use, its members, and warnings. " +
    "With `Prefer: return=minimal` it waits for a leader, and leaves out members and warnings.",
  access: "user",
  result: "Status",
  async answer({ cluster, services, caller, headers }) {
    const { bus, mesosUrl = null, canNotify = false } = services.describe();
    const gateway = { bus, url: services.url, mesosUrl, canNotify };
    const rights = { user: caller.user, admin: caller.admin, roles: [...caller.roles] };
    if (isMinimal(headers))
      return { ...gateway, ...(await cluster.master({ type: "status" })), ...rights };
    const survey = await services.surveyor.survey();
    return { ...gateway, ...(survey.status ?? NO_LEADER), ...rights, ...healthOf(survey) };
  },
});
