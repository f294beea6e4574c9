/** Services' routes, for a proxy to poll. While this fails, Traefik keeps what it has. */
import type { TraefikRoutes } from "../../api/traefik.ts";
import type { Routed } from "../../protocol/routes.ts";
import { json } from "../http/route.ts";

export const PROXY_ROUTES = [
  json({
    id: "traefikRoutes",
    method: "GET",
    path: "/v1/routes/traefik",
    summary: "The ready instances behind each host name, for Traefik's HTTP provider.",
    access: "user",
    result: "TraefikRoutes",
    answer: async ({ cluster }) => forTraefik(await cluster.batch({ type: "listRoutes" })),
  }),
];

function forTraefik(routes: readonly Routed[]): TraefikRoutes {
  // Traefik refuses an empty map.
  if (routes.length === 0) return {};
  const http: TraefikRoutes["http"] = { routers: {}, services: {} };
  for (const { host, endpoints } of routes) {
    // No host has an underscore, and Traefik reads a dot as a step into its configuration.
    const name = `allot_${host.replaceAll(".", "_")}`;
    const servers = endpoints.map((endpoint) => ({ url: `http://${endpoint}` }));
    http.routers[name] = { rule: `Host(\`${host}\`)`, service: name };
    http.services[name] = { loadBalancer: { servers, passHostHeader: true } };
  }
  return { http };
}
