/** The JSON files that an agent and its executors keep. */
import * as z from "zod";
import { StoredFormat } from "../../protocol/stored-format.ts";

function file<Value>(name: string, schema: z.ZodType<Value, Value>): StoredFormat<Value> {
  return StoredFormat.of(name, schema, "format");
}

const texts = z.array(z.string());

export const identityFormat = file("an agent's identity", z.object({ id: z.string().min(1) }));

/** Its version also stands for the lines of the roster beside it. */
export const executorFormat = file(
  "an executor's record",
  z.object({
    boot: z.string(),
    pid: z.int(),
    startTicks: z.number(),
    /** The cgroups under which all of its attempts run. */
    cgroups: texts,
    /** It has stopped, although its process may live on. */
    closed: z.boolean(),
  }),
);

/** `unsyncedIn` is the boot in which it was unpacked, until it is known to be on the disk. */
export const cachedImageFormat = file(
  "a cached image's record",
  z.object({ unsyncedIn: z.string().optional() }),
);

const device = z.object({
  /** As nvidia-smi numbers it: `0`, or `0:1` for a MIG instance. */
  index: z.string(),
  uuid: z.string().optional(),
  model: z.string().optional(),
  memoryMiB: z.number().optional(),
  problem: z.string().optional(),
  /** Of its card's file in /dev. */
  minor: z.int().optional(),
  /** Of a MIG instance: its card's UUID, and the minors of its files in /dev/nvidia-caps. */
  card: z.string().optional(),
  caps: z.array(z.int()).optional(),
});
export type Device = z.infer<typeof device>;

/** `offered` is by position. `others` are on the machine too, and no task may open them. */
const inventory = z.object({ offered: z.array(device), others: z.array(device) });
export type Inventory = z.infer<typeof inventory>;
export const gpusFormat = file("an agent's GPUs", inventory);

export const containerFormat = file("a container's record", z.object({ cgroups: texts }));

export const dumpFormat = file(
  "a container's dump",
  z.object({
    image: z.string().optional(),
    uid: z.int(),
    hasInit: z.boolean(),
    /** Where the container saw `prepared.folders`, and the machine's name files. */
    folders: texts,
    nameFiles: texts,
  }),
);

const obstacles = z.object({ containers: z.string().nullable(), dumps: z.string().nullable() });

export const featuresFormat = file(
  "what a machine was found to support",
  z.object({
    verdicts: z.array(z.object({ identity: z.string(), until: z.number().nullable(), obstacles })),
  }),
);
