/** One step of a master that leads. */

import { updateHistory } from "../../allocator/history.ts";
import { type Address, kindOf, nameOf } from "../../protocol/address.ts";
import { keepNewest } from "../../protocol/collections.ts";
import { ASSIGNED_PORTS } from "../../protocol/demand.ts";
import type { Frame } from "../../protocol/frame.ts";
import { agentMessageSchema, frameworkMessageSchema } from "../../protocol/messages.ts";
import { isMasterRequest, type MasterRequest, refusal } from "../../protocol/requests.ts";
import { admissionWakeAtMs, admit } from "../link/admission.ts";
import { flushListener, helloOf, listen, listenerWakeAtMs } from "../link/listener.ts";
import { readMessages } from "../link/messages.ts";
import type { MasterConfig } from "../settings.ts";
import { nextAtMs, takeDue } from "../timers.ts";
import { type Asker, reply, type Turn } from "../turn.ts";
import { fromAgent, heardFromAgent, helloFromAgent, tickAgent, trackAgent } from "./agents.ts";
import { fromFramework, heardFromFramework, tickFramework, trackFramework } from "./frameworks.ts";
import { createLead, type Lead } from "./lead.ts";
import { moveOffer, schedule } from "./offers.ts";
import { restorePanels } from "./panels.ts";
import { awaitFreeze, takeCheckIn } from "./permits.ts";
import { put, type Registry } from "./registry.ts";
import { change, isChange, read } from "./requests.ts";
import { restoreHistory, storeHistory } from "./role-history.ts";
import { configureRoles } from "./roles.ts";
import { noteExpiries } from "./token-expiry.ts";

/** Answers to changes that are kept, so that a late copy of a request does not undo a later one. */
const MAX_REMEMBERED_ANSWERS = 1000;

export interface Question extends Asker {
  readonly request: MasterRequest;
}

/** It lends each agent as that registers again, and revokes nothing until all have, or are silent. */
export function takeLead(
  turn: Turn,
  config: MasterConfig,
  epoch: number,
  registry: Registry,
): Lead {
  const lead = createLead(config, epoch, registry);
  put(turn, registry, "counters", "elections", (registry.counters.get("elections") ?? 0) + 1);
  // Each leader starts its round of ports somewhere else, as do two clusters on one machine.
  const mix = (hash: number, char: string): number =>
    (hash * 31 + char.charCodeAt(0)) % ASSIGNED_PORTS;
  lead.allocator.lastPort = [...config.instance].reduce(mix, 0);
  configureRoles(lead);
  restoreHistory(turn, lead);
  for (const [id, stored] of registry.agents) trackAgent(turn, lead, id, stored);
  restorePanels(turn, lead);
  noteExpiries(turn, lead);
  for (const [id, stored] of registry.frameworks) trackFramework(turn, lead, id, stored);
  lead.allocator.isRecovered = lead.expected.size === 0;
  return lead;
}

/** Requests that only read are left in `questions`, for after this step's pass. */
export function receiveFrame(
  turn: Turn,
  lead: Lead,
  from: Address,
  frame: Frame,
  questions: Question[],
): void {
  const kind = kindOf(from);
  if (frame.type === "request") {
    const { id, request } = frame;
    if (kind === "gateway" && isMasterRequest(request)) questions.push({ from, id, request });
    else
      reply(
        turn,
        { from, id },
        refusal("invalid", `the master does not answer ${request.type} from a ${kind}`),
        true,
      );
    return;
  }
  if (frame.type === "checkIn" && kind === "executor") return takeCheckIn(turn, lead, from, frame);
  if (frame.type === "hello" && kind === "agent")
    return helloFromAgent(turn, lead, from, helloOf(frame));
  const heard =
    kind === "agent" || kind === "framework" ? listen(turn, lead.listener, from, frame) : undefined;
  if (heard === undefined) return;
  const { channel, messages } = heard;
  if (kind === "agent") {
    const agent = lead.agents.get(nameOf(from));
    if (agent?.channel === channel) heardFromAgent(turn, lead, agent);
    for (const message of readMessages(turn, agentMessageSchema, channel, messages)) {
      if (message.type === "problem") lead.counters.messagesRefused += 1;
      else fromAgent(turn, lead, channel, message);
    }
  } else {
    const framework = lead.frameworks.get(nameOf(from));
    if (framework !== undefined) heardFromFramework(turn, lead, framework, channel);
    for (const message of readMessages(turn, frameworkMessageSchema, channel, messages)) {
      if (message.type === "problem") lead.counters.messagesRefused += 1;
      else fromFramework(turn, lead, channel, message);
    }
  }
}

export function finishStep(turn: Turn, lead: Lead, questions: readonly Question[]): void {
  const { nowMs } = turn;
  const changes = questions.flatMap(({ request, ...asker }) => {
    if (!isChange(request)) return [];
    const key = `${asker.from} ${asker.id}`;
    const answer = lead.answers.get(key) ?? change(turn, lead, request);
    if ("result" in answer) lead.answers.set(key, answer);
    keepNewest(lead.answers, MAX_REMEMBERED_ANSWERS);
    return { asker, answer };
  });
  if (nowMs >= lead.expiries.nextAtMs) noteExpiries(turn, lead);
  for (const agent of takeDue(lead.agentTimers, nowMs)) {
    awaitFreeze(turn, lead, agent);
    tickAgent(turn, lead, agent);
  }
  for (const framework of takeDue(lead.frameworkTimers, nowMs))
    tickFramework(turn, lead, framework);
  for (const offer of takeDue(lead.offerTimers, nowMs)) moveOffer(turn, lead, offer, "tick");
  if (questions.length > 0) updateHistory(lead.allocator, nowMs);
  schedule(turn, lead);
  storeHistory(turn, lead);
  admit(turn, lead.admission, lead.listener);
  // Before the replies, so that frameworks know of a role's change by the time that its author does.
  flushListener(turn, lead.listener);
  const isStalled = lead.stall !== null;
  for (const { asker, answer } of changes)
    reply(turn, asker, answer, isStalled && "refusal" in answer);
  for (const { request, ...asker } of questions) {
    if (!isChange(request)) reply(turn, asker, { result: read(turn, lead, request) }, isStalled);
  }
}

export function leadWakeAtMs(lead: Lead): number {
  return Math.min(
    listenerWakeAtMs(lead.listener),
    admissionWakeAtMs(lead.admission),
    nextAtMs(lead.agentTimers),
    nextAtMs(lead.frameworkTimers),
    nextAtMs(lead.offerTimers),
    lead.allocator.wakeAtMs,
    lead.expiries.nextAtMs,
  );
}
