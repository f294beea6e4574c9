/** In a large cluster, a leader sends fewer frames, and waits longer before it sends one again. */
import type { ToAgent, ToFramework } from "../../protocol/messages.ts";
import type { Channel } from "../link/channel.ts";
import { tell, tellSoon } from "../link/listener.ts";
import type { LinkTiming } from "../settings.ts";
import type { Turn } from "../turn.ts";
import type { Lead } from "./lead.ts";
import { restMs } from "./silence.ts";

/** Of an agent's rest: half a second for 50,000 agents. */
const RESEND_PART = 1 / 48;
/** While agents wait to be let in. */
const RESEND_PART_IN_A_CROWD = 1 / 16;

/** An answer may wait behind thousands of others, and a copy would only lengthen that wait. */
export function linkTiming(lead: Lead): LinkTiming {
  const { heartbeatMs, ackDelayMs, resendMs } = lead.config.link;
  const part = lead.admission.waiting.size > 0 ? RESEND_PART_IN_A_CROWD : RESEND_PART;
  return { heartbeatMs, ackDelayMs, resendMs: resendMs + part * restMs(lead) };
}

/**
 * A new leader of a very large cluster is busy for seconds at a time. If the one that it replaced took
 * that for death, they would replace each other without end. This is 4 s for 50,000 agents.
 */
export function patienceWithSuccessorMs(lead: Lead): number {
  return restMs(lead) / 6;
}

/** For a message on which no task's start waits. In a small cluster it leaves at once. */
export function tellUnhurried(
  turn: Turn,
  lead: Lead,
  peer: { readonly channel: Channel | null } | undefined,
  message: ToAgent | ToFramework,
): void {
  const channel = peer?.channel ?? null;
  if (restMs(lead) > 0) tellSoon(turn, lead.listener, channel, message);
  else tell(lead.listener, channel, message);
}
