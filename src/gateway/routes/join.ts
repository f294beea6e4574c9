import { joinRequestSchema } from "../../protocol/joining.ts";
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
    body: joinRequestSchema,
    result: "Admission",
    async answer({ services: { joining }, body }) {
      if (joining) return joining.admit(body);
      throw notJoinable();
    },
  }),
];
