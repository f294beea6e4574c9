/** The part of Traefik's dynamic configuration that allot gives it. */
import * as z from "zod";

const text = z.string();
const servers = z.array(z.object({ url: text }));

export const traefikRoutesSchema = z.object({
  http: z
    .object({
      routers: z.record(text, z.object({ rule: text, service: text })),
      services: z.record(
        text,
        z.object({ loadBalancer: z.object({ servers, passHostHeader: z.boolean() }) }),
      ),
    })
    .optional()
    .describe("Missing while no job has a route"),
});
export type TraefikRoutes = z.infer<typeof traefikRoutesSchema>;
