import { DASHBOARD_ROUTES } from "../dashboard/routes.ts";
import { bytes, json, type Route, streaming } from "../http/route.ts";
import { FRAMEWORK_ROUTES } from "../relay/routes.ts";
import { FRAMEWORK_TASK_ROUTES } from "../relay/task-routes.ts";
import { CONTROL_ROUTES } from "./controls.ts";
import { FILE_ROUTES } from "./files.ts";
import { IMAGE_ROUTES } from "./images.ts";
import { INPUT_ROUTES } from "./input.ts";
import { JOB_ROUTES } from "./jobs.ts";
import { JOIN_ROUTES } from "./join.ts";
import { LOG_ROUTES } from "./logs.ts";
import { PROXY_ROUTES } from "./proxy.ts";
import { QUEUE_ROUTES } from "./queue.ts";
import { ROTATION_ROUTES } from "./rotation.ts";
import { SCHEDULE_ROUTES } from "./schedules.ts";
import { SECRET_ROUTES } from "./secrets.ts";
import { SERVICE_ROUTES } from "./services.ts";
import { SHARING_ROUTES } from "./sharing.ts";
import { STATUS_ROUTE } from "./status.ts";
import { STEP_ROUTES } from "./steps.ts";
import { TOKEN_ROUTES } from "./tokens.ts";
import { USAGE_ROUTES } from "./usage.ts";
import { USER_ROUTES } from "./users.ts";

/** Every route of the API. */
export const ROUTES: readonly Route[] = [
  ...JOB_ROUTES,
  ...CONTROL_ROUTES,
  ...SERVICE_ROUTES,
  ...PROXY_ROUTES,
  ...SECRET_ROUTES,
  ...QUEUE_ROUTES,
  ...SCHEDULE_ROUTES,
  ...LOG_ROUTES,
  ...INPUT_ROUTES,
  ...STEP_ROUTES,
  ...SHARING_ROUTES,
  ...USAGE_ROUTES,
  ...FRAMEWORK_ROUTES,
  ...FRAMEWORK_TASK_ROUTES,
  ...IMAGE_ROUTES,
  ...FILE_ROUTES,
  ...DASHBOARD_ROUTES,
  ...JOIN_ROUTES,
  ...TOKEN_ROUTES,
  ...USER_ROUTES,
  ...ROTATION_ROUTES,
  STATUS_ROUTE,
  streaming({
    id: "events",
    method: "GET",
    path: "/v1/events",
    summary: "Server-sent events: `job` with a job that changed; `overflow` if some were dropped.",
    access: "user",
    contentType: "text/event-stream",
    heartbeat: ":\n\n",
    stream: ({ services, signal, caller }) => services.events.stream(signal, caller),
  }),
  json({
    id: "openApi",
    method: "GET",
    path: "/v1/openapi.json",
    summary: "This document.",
    access: "user",
    result: "OpenApi",
    // Loaded on first use, as building its schemas would slow every start.
    answer: async () => (await import("../http/openapi.ts")).describeApi(ROUTES),
  }),
  bytes({
    id: "metrics",
    method: "GET",
    path: "/metrics",
    summary: "The whole cluster's metrics, for Prometheus.",
    access: "user",
    contentType: "text/plain; version=0.0.4; charset=utf-8",
    respond: async (context) => ({
      body: await (await import("../cluster/metrics.ts")).scrape(context),
    }),
  }),
  json({
    id: "health",
    method: "GET",
    path: "/healthz",
    summary: "Whether this gateway is up. It asks nothing of the rest of the cluster.",
    access: "public",
    result: "Health",
    answer: async () => ({ ok: true }),
  }),
];
