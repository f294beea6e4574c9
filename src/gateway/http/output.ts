/** Writes answers straight to the socket, whose back-pressure then reaches a stream's source. */
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { HEARTBEAT_MS } from "../../api/wire.ts";
import { type HttpError, STATUS_OF } from "./errors.ts";
import type { BytesAnswer, RouteContext, StreamRoute } from "./route.ts";

/** Answers hold users' text, which no browser may take for a page. */
const HEADERS = { "cache-control": "no-store", "x-content-type-options": "nosniff" };

/** Also for a pipelined response, to which Node says nothing if its turn never comes. */
export function onClose(response: ServerResponse, listener: () => void): void {
  if (response.socket !== null) return void response.once("close", listener);
  const { socket } = response.req;
  socket.setMaxListeners(0).once("close", listener);
  response.once("socket", () => {
    socket.off("close", listener);
    response.once("close", listener);
  });
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  const body = `${JSON.stringify(value)}\n`;
  response.writeHead(status, {
    ...HEADERS,
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
  });
  response.end(body);
}

export function sendBytes(
  response: ServerResponse,
  { contentType }: { contentType: string },
  { status = 200, headers, body }: BytesAnswer,
): void {
  const length = status === 304 ? {} : { "content-length": Buffer.byteLength(body) };
  response.writeHead(status, { ...HEADERS, "content-type": contentType, ...headers, ...length });
  response.end(body);
}

export function sendError(
  response: ServerResponse,
  { code, message, retryAfterSeconds }: HttpError,
  failure?: StreamRoute<unknown, unknown>["failure"],
): void {
  if (!response.headersSent) {
    if (code === "unauthorized") response.setHeader("www-authenticate", "Bearer");
    if (retryAfterSeconds) response.setHeader("retry-after", retryAfterSeconds);
    sendJson(response, STATUS_OF[code], { error: { code, message } });
  } else if (failure) {
    response.end(failure({ code, message }));
  } else {
    // What was written still arrives, but without the chunk that says that it was all.
    response.write("", () => response.socket?.destroySoon());
  }
}

export async function sendStream(
  response: ServerResponse,
  route: StreamRoute<unknown, unknown>,
  context: RouteContext<unknown, unknown>,
): Promise<void> {
  const { heartbeat, contentType } = route;
  let timer: NodeJS.Timeout | undefined;
  try {
    for await (const chunk of route.stream(context)) {
      context.signal.throwIfAborted();
      if (!response.headersSent) {
        response.writeHead(200, { ...HEADERS, "content-type": contentType }).flushHeaders();
        if (response.req.method === "HEAD") break;
        if (heartbeat) timer = setInterval(beat, HEARTBEAT_MS, response, heartbeat);
      }
      if (chunk.length === 0) continue;
      timer?.refresh();
      for (const part of Array.isArray(chunk) ? chunk : [chunk]) response.write(part);
      if (response.writableNeedDrain) await once(response, "drain", { signal: context.signal });
    }
    context.signal.throwIfAborted();
    response.end();
  } finally {
    clearInterval(timer);
  }
}

function beat(response: ServerResponse, heartbeat: string): void {
  if (!response.writableNeedDrain) response.write(heartbeat);
}
