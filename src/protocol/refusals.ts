/** What becomes of a message that its receiver cannot read, or was too old to be sent. */
import * as z from "zod";
import type { AgentMessage, ToFramework } from "./messages.ts";

// Only as much of an order as says which tasks and slots wait on it.
const task = z.object({ id: z.string() });
const framework = z.string();
const orderSchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("accept"),
    launches: z.array(z.object({ slots: z.array(z.object({ task: task.optional() })) })),
  }),
  z.object({ type: z.literal("propose"), task }),
  z.object({ type: z.literal("extend"), framework: framework.optional(), tasks: z.array(task) }),
  z.object({
    type: z.literal("launch"),
    slots: z.array(
      z.object({ slot: z.object({ key: z.string(), framework }), task: task.optional() }),
    ),
  }),
]);

/** The answers that end the wait of its sender: its tasks have failed, and its slots are closed. */
export function refusalsOf(message: unknown, problem: string): (AgentMessage | ToFramework)[] {
  const order = orderSchema.safeParse(message).data;
  const fail = (ended: ({ id: string } | undefined)[], framework?: string) => {
    const why = { state: "failed", reason: "unsupported", message: problem } as const;
    const updates = ended.flatMap((one) => (one ? { task: one.id, ...why } : []));
    return updates.length > 0 ? [{ type: "updates", framework, updates } as const] : [];
  };
  switch (order?.type) {
    case "accept":
      return fail(order.launches.flatMap(({ slots }) => slots.map(({ task }) => task)));
    case "propose":
      return fail([order.task]);
    case "extend":
      return fail(order.tasks, order.framework);
    case "launch":
      return [
        ...order.slots.flatMap(({ slot, task }) => fail([task], slot.framework)),
        { type: "closed", slots: order.slots.map(({ slot }) => slot.key) },
      ];
    default:
      return [];
  }
}
