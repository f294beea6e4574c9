import * as z from "zod";
import { joinRequestSchema } from "../../protocol/joining.ts";
import { clusterFor } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";

export function notJoinable(): HttpError {
  const problem = "no machine can join a cluster that is embedded, or on a NATS of your own";
  return new HttpError("conflict", `${problem}: make one with \`allot init\``);
}

export const JOIN_ROUTES = [
  json({
    id: "join",
    method: "POST",
    path: "/v1/join",
    summary: "Trade an agent token for one agent's credentials, or renew them.",
    access: "agent",
    query: z.strictObject({
      moving: z
        .literal("true")
        .optional()
        .describe("It comes from another cluster, and needs `isKnown`."),
    }),
    body: joinRequestSchema,
    result: "Admission",
    async answer({ services, caller, query, body }) {
      if (!services.joining) throw notJoinable();
      const admission = await services.joining.admit(body, caller.token);
      const request = { type: "noteJoin", agent: admission.agentId, token: caller.token } as const;
      // It outlasts the request: a good token needs no leader, and only ends a hold that there may be.
      const noted = clusterFor(services, caller, new AbortController().signal).master(request);
      if (query.moving) return { ...admission, isKnown: (await noted)?.isKnown };
      if (caller.isOnHold) await noted;
      else noted.catch(() => {});
      return admission;
    },
  }),
];
