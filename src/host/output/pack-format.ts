/** The first line of a pack of output. See pack.ts. */
import * as z from "zod";
import { StoredFormat } from "../../protocol/stored-format.ts";

export const packFormat = StoredFormat.of(
  "a pack of output",
  z.object({
    /** Each log's file name, its whole size, and how many of its last bytes are here. */
    logs: z.array(z.tuple([z.string(), z.int(), z.int()])),
  }),
);
