/** An agent's GPUs, as it states them. */
import * as z from "zod";
import { type Resources, SCALE } from "./resources.ts";

/** A device that can be lent by itself: a card, or a MIG instance. */
export const gpuSchema = z.object({
  /** Such as `NVIDIA A100-SXM4-80GB`. A MIG instance's is only its profile, such as `1g.20gb`. */
  model: z.string().optional(),
  memoryMiB: z.number().nonnegative().optional(),
  uuid: z.string().optional(),
  /** Why it is withdrawn. It keeps its position, and is not counted in its agent's resources. */
  problem: z.string().optional(),
});
export type Gpu = z.infer<typeof gpuSchema>;

/** By position. An agent that states only a number has that many, of no known model. */
export function gpusOf(agent: {
  readonly resources: Resources;
  readonly gpus?: readonly Gpu[] | undefined;
}): readonly Gpu[] {
  return agent.gpus ?? Array.from({ length: (agent.resources.gpus ?? 0) / SCALE }, () => ({}));
}

/** An agent's resources, with as many GPUs as are sound. */
export function withGpus({ gpus: _, ...others }: Resources, gpus: readonly Gpu[]): Resources {
  const sound = gpus.filter(({ problem }) => problem === undefined).length;
  return sound > 0 ? { ...others, gpus: sound * SCALE } : others;
}

/** Such as "2 x NVIDIA A40, 7 x 1g.10gb". */
export function describeModels(gpus: readonly Pick<Gpu, "model">[]): string {
  const counts = new Map<string, number>();
  for (const { model } of gpus) if (model) counts.set(model, (counts.get(model) ?? 0) + 1);
  return Array.from(counts, ([model, count]) => `${count} x ${model}`).join(", ");
}
