/** A scheduler's bus: a WebSocket to whichever gateway answers. Its links make up for what a move loses. */
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import { ATTACH_PATH, type Notice, PING_MS } from "../../api/relay.ts";
import { AllotError } from "../../client/errors.ts";
import type { Endpoint } from "../../client/locate.ts";
import { failureOf, Interrupted, Throttled, toError, trustOf } from "../../client/transport.ts";
import type { Identity } from "../../frameworks/library/access.ts";
import { headerOf, MAX_BUFFERED_BYTES, unseal } from "../../frameworks/library/envelope.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import { PROTOCOL_VERSION } from "../../protocol/frame.ts";
import { backOffMs } from "../../protocol/time.ts";
import { type Attachment, Inbox } from "../attached/attachment.ts";

const HANDSHAKE_TIMEOUT_MS = 3000;
/** Counted in turns of a timer, so that a pause of this process is not taken for the gateway's. */
const MAX_SILENT_PINGS = 3;
const FIRST_PAUSE_MS = 25;
const MAX_PAUSE_MS = 1000;
/** How long the first connection is tried for. Later ones are tried for ever. */
const FIRST_PATIENCE_MS = 10_000;
const MAX_REFUSAL_CHARS = 10_000;

export interface Applicant {
  readonly framework: string;
  readonly instance: string;
  readonly role: string | undefined;
}

export async function attachToGateway(
  endpoint: Endpoint,
  applicant: Applicant,
): Promise<Attachment> {
  const { framework, instance, role } = applicant;
  const version = `${PROTOCOL_VERSION}`;
  const query = new URLSearchParams({ version, framework, instance, ...(role && { role }) });
  const inbox = new Inbox();
  let socket: WebSocket | undefined;
  let current = 0;

  async function connect(giveUpAtMs: number): Promise<Identity> {
    const { urls, token } = endpoint;
    for (let tries = 1, pauses = 0; ; tries++) {
      inbox.signal.throwIfAborted();
      const url = urls[current++ % urls.length] ?? "";
      const headers = { authorization: `Bearer ${token}` };
      const options = { headers, handshakeTimeout: HANDSHAKE_TIMEOUT_MS, perMessageDeflate: false };
      socket = new WebSocket(`${url.replace(/^http/, "ws")}${ATTACH_PATH}?${query}`, {
        ...options,
        ...trustOf(endpoint),
      });
      try {
        return await converse(socket, url, inbox, () => connect(Infinity).catch(inbox.fail));
      } catch (error) {
        if (!(error instanceof Interrupted)) throw error;
        if (error instanceof Throttled) await error.waitOut(giveUpAtMs, inbox.signal);
        else if (performance.now() >= giveUpAtMs) {
          throw new AllotError("unreachable", `no gateway takes the framework (${error.message})`);
        }
      }
      if (tries % urls.length !== 0) continue;
      const pauseMs = backOffMs(pauses++, FIRST_PAUSE_MS, MAX_PAUSE_MS);
      await sleep(pauseMs, undefined, { signal: inbox.signal });
    }
  }

  inbox.signal.addEventListener("abort", () => socket?.terminate());
  const identity = await connect(performance.now() + FIRST_PATIENCE_MS);
  return inbox.attachment(identity, instance, (to, payload) => {
    if (socket?.readyState !== WebSocket.OPEN || socket.bufferedAmount > MAX_BUFFERED_BYTES) return;
    socket.send(Buffer.concat([headerOf(to), payload]));
  });
}

/** Resolves once the relay has taken it. `lost` is called if the connection ends after that. */
function converse(
  socket: WebSocket,
  url: string,
  inbox: Inbox,
  lost: () => void,
): Promise<Identity> {
  return new Promise((resolve, reject) => {
    let isAttached = false;
    let silentPings = 0;
    const timer = setInterval(
      () => ++silentPings > MAX_SILENT_PINGS && socket.terminate(),
      PING_MS,
    );
    socket.on("ping", () => {
      silentPings = 0;
    });
    socket.on("message", (data: Buffer, isBinary) => {
      silentPings = 0;
      const frame = isBinary ? unseal(data) : undefined;
      if (frame) inbox.deliver(frame.party, frame.payload);
      const notice = isBinary ? undefined : (parse(data.toString()) as Notice | undefined);
      if (notice?.type === "expelled") inbox.fail(new AllotError("unauthorized", notice.message));
      if (notice?.type !== "attached") return;
      isAttached = true;
      resolve(notice.identity);
    });
    socket.on("unexpected-response", (_, response) => {
      let body = "";
      response.setEncoding("utf8").on("data", (text: string) => {
        if (body.length < MAX_REFUSAL_CHARS) body += text;
      });
      response.on("error", () => {});
      response.once("close", () => {
        const { error } = (parse(body) ?? {}) as { error?: { code: string; message: string } };
        const status = new Interrupted(`HTTP status ${response.statusCode}`);
        reject(error?.code ? toError(error.code, error.message, response) : status);
        socket.terminate();
      });
    });
    socket.on("error", (error) => reject(failureOf(error, url)));
    socket.once("close", () => {
      clearInterval(timer);
      if (isAttached) lost();
      else reject(new Interrupted("connection lost"));
    });
  });
}

function parse(text: string): unknown {
  return unlessItThrows(() => JSON.parse(text));
}
