/**
 * Serves a Hono app whose handlers read and write Node's own request and response. The stock adapter
 * loads Node's fetch and HTTP/2, which would be a tenth of an embedded cluster's start.
 */
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import type { Hono } from "hono";
import { HttpError } from "./errors.ts";
import { sendError } from "./output.ts";

/** Of a body that is still coming after its answer has left. Past either, the connection ends. */
const MAX_DRAIN_MS = 500;
const MAX_DRAIN_BYTES = 64 << 20;

/** A backslash or an escaped dot segment, which a proxy in front may have read as another path. */
const AMBIGUOUS = /^[^?]*(\\|\/(%2e\.?|\.%2e|%2e%2e)([/?#]|$))/i;

export type Env = { Bindings: { incoming: IncomingMessage; outgoing: ServerResponse } };

/** What a handler returns once it has answered. */
export const ANSWERED = {} as Response;

/** Handlers get the method, path, parameters and query from Hono, and all else from `env`. */
export function listenerOf(app: Hono<Env>): RequestListener {
  return (incoming, outgoing) => {
    outgoing.once("finish", () => drain(incoming));
    const { method, url: target = "" } = incoming;
    const url = URL.parse(target.startsWith("/") ? `http://gateway${target}` : target);
    if (!url?.protocol.startsWith("http") || AMBIGUOUS.test(target)) {
      return sendError(outgoing, new HttpError("invalid", "the request's path is malformed"));
    }
    // Node leaves out the body of an answer to HEAD.
    const request = { method: method === "HEAD" ? "GET" : method, url: url.href };
    void app.fetch(request as Request, { incoming, outgoing });
  };
}

/** A client that is refused early hears why only if it can finish sending. */
function drain(incoming: IncomingMessage): void {
  if (incoming.complete || incoming.destroyed) return;
  const { socket } = incoming;
  const timer = setTimeout(() => socket.destroySoon(), MAX_DRAIN_MS).unref();
  let bytes = 0;
  incoming.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes > MAX_DRAIN_BYTES) socket.destroySoon();
  });
  for (const event of ["end", "error"]) incoming.once(event, () => clearTimeout(timer));
  incoming.resume();
}
