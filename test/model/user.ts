/** The user, who goes through a scenario's script, and waits for each answer. */
import { address, BATCH_ID, LEADER } from "../../src/protocol/address.ts";
import type { FrameOf } from "../../src/protocol/frame.ts";
import { isBatchRequest } from "../../src/protocol/requests.ts";
import { isStepOrder, stepOrdersOf } from "../../src/protocol/steps.ts";
import { spell } from "./graph.ts";
import type { Move } from "./move.ts";
import { type Asked, Violation } from "./scenario.ts";

export const GATEWAY = address("gateway", "user", "1");

export function ask(move: Move): void {
  const { model, world } = move;
  const line = model.requests[world.answered];
  if (line.type === "hand" || line.type === "event") {
    world.answered += 1;
    if (line.type === "event") return line.happen(move);
    return move.deliver(model.serviceOf(line.to), model.inputs(line.input));
  }
  const { steady: _, expected: __, ...request } = line;
  const frame = { type: "request", id: `${world.answered}`, request } as const;
  const inputs = model.memo("request", frame.id, () =>
    model.inputs({ type: "frame", from: GATEWAY, frame }),
  );
  world.isAsking = true;
  const central = isBatchRequest(request) ? address("framework", BATCH_ID) : LEADER;
  const group = isStepOrder(request) ? stepOrdersOf(model.machines[0].name) : central;
  for (const service of move.listenersOf(group)) move.post(model.letter(service, inputs), true);
}

export function hearReply(move: Move, { id, answer }: FrameOf<"reply">): void {
  const { model, world } = move;
  if (id !== `${world.answered}`) return;
  const refusal = "refusal" in answer ? answer.refusal : undefined;
  if (refusal?.code === "unavailable") return;
  const { type, steady, expected } = model.requests[world.answered] as Asked;
  if (steady !== undefined) {
    const seen = refusal?.code ?? steady((answer as { result: unknown }).result);
    const first = expected ?? model.memo("steady", id, () => ({ seen })).seen;
    if (spell(seen) !== spell(first)) {
      const [here, there] = [seen, first].map((value) => JSON.stringify(value));
      const other = expected === undefined ? "but on another path" : "and not";
      const message = `${type} is answered with ${here}, ${other} with ${there}`;
      throw new Violation("what was answered stays true", message);
    }
  } else if (refusal?.code === "full" && model.scenario.fill !== undefined) {
    world.refused += 1;
  } else if (refusal !== undefined) {
    throw new Violation("what was answered stays true", `${type} was refused: ${refusal.message}`);
  }
  world.answered += 1;
  world.isAsking = false;
  if (refusal === undefined) move.notes?.push("the user is answered");
  else move.see(`refused (${refusal.code})`, type);
}
