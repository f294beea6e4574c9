import * as z from "zod";

/** Its fields are not described, so that no client comes to depend on them. */
const data: z.ZodType<object> = z
  .looseObject({})
  .describe("Only for the dashboard of the same version: its fields may change");

export const DASHBOARD_RESULTS = { DashboardData: data };
