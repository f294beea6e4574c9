import { rotateRequestSchema, rotationOrderSchema } from "../../api/rotation.ts";
import { KEY_KINDS, type KeyKind } from "../../statecharts/rotation.ts";
import { bearerOf } from "../access/auth.ts";
import { HttpError } from "../http/errors.ts";
import { json, type RouteContext } from "../http/route.ts";
import type { Rotator, RotatorCall } from "../rotator.ts";

function rotatorFor({ services }: RouteContext<unknown, unknown>): Rotator {
  if (services.rotator) return services.rotator;
  const problem = "a cluster that is embedded, or on a NATS of your own, has no such keys";
  throw new HttpError("conflict", problem);
}

function callOf({ target, headers, signal }: RouteContext<unknown, unknown>): RotatorCall {
  if (!KEY_KINDS.includes(target as KeyKind)) {
    throw new HttpError("not-found", `the keys that can be rotated are ${KEY_KINDS.join(" and ")}`);
  }
  return { kind: target as KeyKind, token: bearerOf({ headers }), signal };
}

export const ROTATION_ROUTES = [
  json({
    id: "showRotation",
    method: "GET",
    path: "/v1/keys/{name}",
    summary: "How far the rotation of `ca` or `bus` has got, and who has not taken the new key.",
    access: "admin",
    result: "KeyRotation",
    answer: async (context) => rotatorFor(context).show(callOf(context)),
  }),
  json({
    id: "rotateKey",
    method: "POST",
    path: "/v1/keys/{name}/rotate",
    summary:
      "Replace `ca` or `bus`, or go on with that. It answers once it is done or can get no further.",
    access: "admin",
    body: rotateRequestSchema,
    result: "KeyRotation",
    answer: async (context) => rotatorFor(context).rotate(callOf(context), context.body),
  }),
  json({
    id: "showOwnRotation",
    method: "GET",
    path: "/v1/keys/{name}/own",
    summary: "For other masters: how far this machine has got with a rotation.",
    access: "admin",
    result: "OwnRotation",
    answer: async (context) => rotatorFor(context).showOwn(callOf(context)),
  }),
  json({
    id: "followRotation",
    method: "POST",
    path: "/v1/keys/{name}/own",
    summary: "For other masters: take the next step of a rotation on this machine.",
    access: "admin",
    body: rotationOrderSchema,
    isBodySecret: true,
    result: "OwnRotation",
    answer: async (context) => rotatorFor(context).obey(callOf(context), context.body),
  }),
];
