/** A failing path, in words. */
import type { Input } from "../../src/actors/actor.ts";
import { kindOf, nameOf } from "../../src/protocol/address.ts";
import { type Action, act } from "./actions.ts";
import type { Model } from "./model.ts";
import { Violation } from "./scenario.ts";
import type { World } from "./world.ts";

export function describeTrace(
  model: Model,
  first: World,
  path: readonly Action[],
  { invariant, message }: Violation,
): string {
  const lines = [`${model.scenario.name}: "${invariant}" is broken after ${path.length} steps`];
  let world = first;
  for (const [at, action] of path.entries()) {
    const notes: string[] = [];
    lines.push(`${`${at + 1}.`.padStart(4)} ${describeAction(model, world, action)}`);
    try {
      world = act(model, world, action, notes);
    } catch (error) {
      if (!(error instanceof Violation)) throw error;
    }
    for (const note of notes) lines.push(`       = ${note}`);
  }
  return [...lines, message].join("\n");
}

const MISHAPS = {
  deliver: "",
  drop: "FAULT, dropped: ",
  duplicate: "FAULT, a copy will come later: ",
  delay: "FAULT, held back: ",
};

function describeAction(model: Model, world: World, action: Action): string {
  const name = "service" in action ? model.services[action.service].name : "";
  switch (action.type) {
    case "ask": {
      const request = model.requests[world.answered];
      if (request.type === "hand") return `${request.to} is handed ${request.input.type}`;
      if (request.type === "event") return request.says;
      const job = "job" in request ? ` ${request.job}` : "key" in request ? ` ${request.key}` : "";
      return `the user ${world.isAsking ? "repeats" : "sends"} ${request.type}${job}`;
    }
    case "open":
      return `${name} opens its journal`;
    case "write":
      return `${name} finishes a write`;
    case "compact":
      return `${name} replaces its records with a snapshot`;
    case "stall":
      return `FAULT: the disk of ${name} is full`;
    case "resend":
      return `${name} beats, and resends what is unanswered`;
    case "timeout":
    case "wait": {
      const { wakeAtMs, nowMs } = world.lives[action.service];
      const when = action.type === "wait" ? "all is quiet, so" : "FAULT, early:";
      return `${when} ${wakeAtMs - nowMs} ms pass for ${name}`;
    }
    case "crash": {
      const write = action.isAfterWrite ? " just after a write" : "";
      return `FAULT: ${name} is killed${write}, and ${model.scenario.crash[name]}`;
    }
    case "exit":
      return `${action.run.task} exits with ${action.exitCode}`;
    default: {
      const { to, inputs, isLate } = action.letter;
      const what = inputs.value.map(describeInput).join(", ");
      return `${MISHAPS[action.type]}${isLate ? "late: " : ""}${model.services[to].name} <- ${what}`;
    }
  }
}

function describeInput(input: Input): string {
  if (input.type === "lease")
    return `lease: ${input.won ? "won" : "is at"} ${input.lease.revision}`;
  if (input.type !== "frame")
    return `host: ${input.type}${"task" in input ? ` ${input.task}` : ""}`;
  const { from, frame } = input;
  const sender = kindOf(from) === "executor" ? "executor" : nameOf(from);
  if (frame.type !== "data")
    return `${sender}: ${frame.type}${"epoch" in frame ? ` (epoch ${frame.epoch})` : ""}`;
  return `${sender}: ${frame.messages.map(describeMessage).join("; ") || `ack ${frame.ack}`}`;
}

/** Its type, and what it says of which task, slot or offer. */
function describeMessage(message): string {
  const subjects = [
    message.demand?.id ?? message.demand,
    message.demand?.count ?? message.count,
    message.offer,
    message.slot,
    message.way,
    message.state && `${message.agent} ${message.state}`,
    ...(message.offers ?? []).map(({ id, demand, agent }) => `${id} for ${demand} on ${agent}`),
    ...(message.updates ?? []).map(({ task, state }) => `${task} ${state}`),
    ...(message.launches ?? []).flatMap(({ slots }) =>
      slots.map(({ id, offer }) => `${id} on ${offer}`),
    ),
    ...(message.slots ?? []).map((slot) => slot.slot?.key ?? slot.key ?? slot),
    ...(message.tasks ?? []).map((task) => task.id ?? task.task ?? task),
  ].filter((subject) => subject !== undefined);
  return subjects.length === 0 ? message.type : `${message.type}(${subjects.join(", ")})`;
}
