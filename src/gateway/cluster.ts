/** The cluster as one HTTP request sees it: refusals are thrown, and hanging up ends every wait. */
import { type Address, address, LEADER } from "../protocol/address.ts";
import type {
  BatchRequest,
  MasterRequest,
  Request,
  RequestOf,
  Results,
} from "../protocol/requests.ts";
import type { Requester } from "../runtime/requests.ts";
import { HttpError } from "./errors.ts";

export const BATCH = "batch";

/** Outlasts an election. A client that is told `unavailable` tries another gateway. */
export const ANSWER_TIMEOUT_MS = 10_000;

export interface Cluster {
  batch<T extends BatchRequest>(request: T): Promise<Results[T["type"]]>;
  master<T extends MasterRequest>(request: T): Promise<Results[T["type"]]>;
  input(agentId: string, request: RequestOf<"writeInput">): Promise<Results["writeInput"]>;
}

export function clusterFor(requester: Requester, signal: AbortSignal): Cluster {
  async function ask<T extends Request>(to: Address, who: string, request: T) {
    const timeoutMs = ANSWER_TIMEOUT_MS + (("waitMs" in request && request.waitMs) || 0);
    const answer = await requester.request(to, request, { timeoutMs, signal });
    if ("result" in answer) return answer.result;
    const { code, message } = answer.refusal;
    throw new HttpError(code, code === "unavailable" ? `${who}: ${message}` : message);
  }
  return {
    batch: (request) => ask(address("framework", BATCH), "batch framework", request),
    master: (request) => ask(LEADER, "master", request),
    input: (agentId, request) => ask(address("input", agentId), "the task's agent", request),
  };
}
