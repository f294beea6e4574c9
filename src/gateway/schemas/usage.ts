import * as z from "zod";
import { USAGE_GROUPS } from "../../protocol/batch-requests.ts";
import type * as view from "../../protocol/views.ts";

const hours = z.object({
  allocated: z.number(),
  measured: z.number().describe("The part of allocated for which the real use is known"),
  used: z.number().nullable().describe("Null if none of it was measured"),
});

const usage: z.ZodType<view.Usage> = z.object({
  by: z.enum(USAGE_GROUPS),
  from: z.iso.datetime({ precision: 3 }).nullable().describe("The first day that is counted"),
  rows: z.array(
    z.object({
      name: z.string(),
      cpuHours: hours,
      memHours: hours.describe("MiB-hours"),
      gpuHours: hours,
    }),
  ),
});

export const USAGE_RESULTS = { Usage: usage };
