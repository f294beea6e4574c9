/** The host names by which a proxy reaches services. */
import * as z from "zod";

/** In small letters, and with nothing that means something in a proxy's rule. */
export const HOST_NAME =
  /^(?=.{1,253}$)[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)*$/;

/** `port` names one of the component's `ports`. */
export const routeSchema = z.object({ host: z.string().regex(HOST_NAME), port: z.string() });
export type Route = z.infer<typeof routeSchema>;

export interface Routed {
  readonly host: string;
  /** The instances that are ready, each as `host:port`. */
  readonly endpoints: string[];
}
