/** Messages go into a session, and come out of it, here. None is lost for not being understood. */
import type { ZodType } from "zod";
import { adapt } from "../../protocol/adapt.ts";
import { type Kind, kindOf } from "../../protocol/address.ts";
import { tooOldTo } from "../../protocol/capabilities.ts";
import { checkMessage, describeIssue, findUnknownField, typeOf } from "../../protocol/check.ts";
import * as wire from "../../protocol/messages.ts";
import { refusalsOf } from "../../protocol/refusals.ts";
import { log, type Turn } from "../turn.ts";
import type { Channel } from "./channel.ts";

const READ_BY: Partial<Record<Kind, readonly ZodType[]>> = {
  framework: [wire.toFrameworkSchema],
  master: [wire.frameworkMessageSchema, wire.agentMessageSchema],
  agent: [wire.toAgentSchema, wire.executorMessageSchema],
  executor: [wire.toExecutorSchema],
};

/** An order is obeyed whole or not at all. Of a report, what can be read is better than nothing. */
const ORDERS: readonly ZodType[] = [
  wire.frameworkMessageSchema,
  wire.toAgentSchema,
  wire.toExecutorSchema,
];

/** Queues a message as the peer can read it. One that the peer is too old for is refused here. */
export function enqueue({ peer, outbox, otherRelease }: Channel, message: unknown): void {
  if (otherRelease === null) return void outbox.push(message);
  const kind = kindOf(peer);
  for (const schema of READ_BY[kind] ?? []) {
    const { data } = checkMessage(schema, message);
    if (data === undefined) continue;
    const { value, missing } = adapt(schema, data, otherRelease.capabilities);
    if (missing.length === 0) return void (value !== undefined && outbox.push(value));
    const text = `the ${kind} is ${tooOldTo(missing)}: upgrade allot there, and start it anew`;
    const problem: wire.Problem = { type: "problem", message: text };
    otherRelease.refusals.push(...refusalsOf(data, text), problem);
    // Any peer acknowledges this, and the refusals are handed over with that frame.
    return void outbox.push(problem);
  }
  outbox.push(message);
}

/** One that cannot be read is refused, and both ends get a `problem` in its place. */
export function readMessages<Message>(
  turn: Turn,
  schema: ZodType<Message | wire.Problem>,
  channel: Channel | null,
  messages: readonly unknown[],
): (Message | wire.Problem)[] {
  const read: (Message | wire.Problem)[] = [];
  if (channel === null) return read;
  const note = (problem: wire.Problem): void => {
    log(turn, "warn", "a message was refused", { peer: channel.peer, problem: problem.message });
    read.push(problem);
  };
  for (const message of messages) {
    const { data, error } = checkMessage(schema, message);
    // A peer of this release has no field that this one lacks, and so costs no search.
    const can = channel.otherRelease?.capabilities;
    const flaw = error
      ? describeIssue(error)
      : can && (findUnknownField(message, data) ?? findUnstated(schema, data, can));
    const type = typeOf(message);
    if (!flaw) {
      if (type === "problem") note(data as wire.Problem);
      else read.push(data as Message);
      continue;
    }
    const text = `cannot read "${type}" from the ${kindOf(channel.peer)}: ${flaw}`;
    const problem: wire.Problem = { type: "problem", message: text };
    if (ORDERS.includes(schema)) channel.outbox.push(...refusalsOf(message, text));
    else if (data !== undefined) read.push(data);
    if (type !== "problem") channel.outbox.push(problem);
    note(problem);
  }
  return read;
}

/** An older gateway relays a scheduler without its capabilities, as it cannot vet what they allow. */
function findUnstated(
  schema: ZodType,
  message: unknown,
  can: readonly string[],
): string | undefined {
  const { missing } = adapt(schema, message, can);
  return missing.length === 0 ? undefined : `it, or its gateway, is ${tooOldTo(missing)}`;
}
