import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { joinRequestSchema } from "../../protocol/joining.ts";
import type { Results } from "../../protocol/requests.ts";
import { clusterFor } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";

const LEADER_PATIENCE_MS = 2000;

export function notJoinable(): HttpError {
  const problem = "no machine can join a cluster that is embedded, or on a NATS of your own";
  return new HttpError("conflict", `${problem}: make one with \`allot init\``);
}

/**
 * An agent reaches the store through a master. Only an executor of the first release needs a login
 * to it, which opens every user's data, and only the leader knows which agents still have one.
 */
async function needsBlobs(noted: Promise<Results["noteJoin"]>): Promise<boolean> {
  // A leader that is too old to answer has confined no agent yet.
  const isTooOld = (error: unknown) => error instanceof HttpError && error.code === "conflict";
  const said = noted.then((answer) => answer.needsBlobs, isTooOld);
  return Promise.race([said, sleep(LEADER_PATIENCE_MS, false, { ref: false })]);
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
      const confined = { ...admission, blobsJwt: "" };
      if (query.moving) return { ...confined, isKnown: (await noted)?.isKnown };
      if (caller.isOnHold) await noted;
      return (await needsBlobs(noted)) ? admission : confined;
    },
  }),
];
