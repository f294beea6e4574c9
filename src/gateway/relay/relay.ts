/** Attaches users' schedulers to the bus by WebSocket, as no more than their tokens allow. */
import { type IncomingMessage, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { WebSocket, WebSocketServer } from "ws";
import { ATTACH_PATH, type Notice, PING_MS } from "../../api/relay.ts";
import { type Identity, refuseRole, schedulerAccess } from "../../frameworks/library/access.ts";
import {
  headerOf,
  MAX_BUFFERED_BYTES,
  MAX_FRAME_BYTES,
  unseal,
} from "../../frameworks/library/envelope.ts";
import { ownerOf } from "../../frameworks/library/ids.ts";
import { PROTOCOL_VERSION } from "../../protocol/frame.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import type { AuditedAction } from "../access/audit.ts";
import { bearerOf, type Caller, NOT_FOR_JOBS, ONLY_JOINS, ONLY_READS } from "../access/auth.ts";
import { accountOf, type Guard } from "../access/guard.ts";
import { HttpError, STATUS_OF } from "../http/errors.ts";
import { identityFor } from "./identity.ts";

/** For a peer that is told to go, and does not. */
const FAREWELL_MS = 1000;

interface RelayOptions {
  readonly bus: Bus;
  readonly guard: Guard;
  readonly log: Logger;
}

interface Relay {
  /** For the server's event of that name. */
  upgrade(this: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void;
  close(): void;
}

interface Admitted {
  readonly identity: Identity;
  readonly instance: string;
  readonly audited: AuditedAction;
}

export function createRelay(options: RelayOptions): Relay {
  const sockets = new Set<Duplex>();
  let server: Promise<WebSocketServer> | undefined;

  async function attach(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const admitted = await admit(request, options.guard);
    if (socket.destroyed) return;
    socket.once("close", options.guard.limiter.frameworks.take(accountOf(admitted.audited.caller)));
    // Most clusters never see a framework of a user's.
    server ??= import("ws").then(
      (ws) => new ws.WebSocketServer({ noServer: true, maxPayload: MAX_FRAME_BYTES }),
    );
    (await server).handleUpgrade(request, socket, head, (peer) => serve(peer, admitted, options));
  }

  return {
    upgrade(request, socket, head) {
      const isWebSocket = request.headers.upgrade?.toLowerCase() === "websocket";
      if (!isWebSocket) return serveAsHttp(this, request, head);
      sockets.add(socket);
      socket.on("error", () => {}).once("close", () => sockets.delete(socket));
      attach(request, socket, head).catch((error) => {
        if (error instanceof HttpError) return refuse(socket, error);
        options.log.error({ problem: messageOf(error) }, "cannot attach a framework");
        refuse(socket, new HttpError("internal", "the gateway failed; its log has the cause"));
      });
    },
    close() {
      for (const socket of sockets) socket.destroy();
    },
  };
}

/**
 * Some clients offer an upgrade to HTTP/2 with every request. Node hands those over too, and takes
 * none back, so the server is given the request anew without the offer.
 */
function serveAsHttp(server: Server, request: IncomingMessage, head: Buffer): void {
  const { method, url, httpVersion, rawHeaders, socket } = request;
  const headers = rawHeaders.flatMap((name, at) =>
    at % 2 === 0 && name.toLowerCase() !== "upgrade" ? `${name}: ${rawHeaders[at + 1]}` : [],
  );
  const text = [`${method} ${url} HTTP/${httpVersion}`, ...headers, "", ""].join("\r\n");
  socket.unshift(Buffer.concat([Buffer.from(text, "latin1"), head]));
  server.emit("encrypted" in socket ? "secureConnection" : "connection", socket);
}

async function admit(request: IncomingMessage, guard: Guard): Promise<Admitted> {
  const caller = await guard.identify(request, bearerOf);
  const [path, search] = (request.url ?? "").split("?");
  if (path !== ATTACH_PATH) throw new HttpError("not-found", `only ${ATTACH_PATH} is a WebSocket`);
  const query = new URLSearchParams(search);
  const audited = {
    caller,
    request,
    action: "attachFramework",
    target: query.get("framework") ?? "",
  };
  try {
    const { identity, instance } = readAttachRequest(caller, query);
    if (ownerOf(identity.framework) !== caller.user) await guard.auditor.note(audited);
    return { identity, instance, audited };
  } catch (error) {
    if (error instanceof HttpError && error.code === "forbidden") {
      guard.auditor.refused(audited, error.message);
    }
    throw error;
  }
}

function readAttachRequest(caller: Caller, query: URLSearchParams): Omit<Admitted, "audited"> {
  if (caller.isReadOnly) throw new HttpError("forbidden", ONLY_READS);
  if (caller.isAgent) throw new HttpError("forbidden", ONLY_JOINS);
  if (caller.job) throw new HttpError("forbidden", NOT_FOR_JOBS);
  const identity = identityFor(caller, query.get("framework") ?? "");
  const [instance, role] = [query.get("instance") ?? "", query.get("role")];
  if (query.get("version") !== `${PROTOCOL_VERSION}`) {
    throw new HttpError(
      "invalid",
      `this cluster speaks version ${PROTOCOL_VERSION}: use its allot`,
    );
  }
  if (!/^[\w-]{1,64}$/.test(instance)) throw new HttpError("invalid", "no instance is named");
  const problem = role === null ? undefined : refuseRole(identity, role);
  if (problem !== undefined) throw new HttpError("forbidden", problem);
  return { identity, instance };
}

function refuse(socket: Duplex, { code, message, retryAfterSeconds }: HttpError): void {
  const body = JSON.stringify({ error: { code, message } });
  const head = [
    `HTTP/1.1 ${STATUS_OF[code]} ${STATUS_CODES[STATUS_OF[code]]}`,
    "Connection: close",
    ...(retryAfterSeconds ? [`Retry-After: ${retryAfterSeconds}`] : []),
    "Content-Type: application/json",
    `Content-Length: ${Buffer.byteLength(body)}`,
  ];
  socket.end(`${head.join("\r\n")}\r\n\r\n${body}`, () => socket.destroy());
}

function serve(peer: WebSocket, admitted: Admitted, { bus, guard, log }: RelayOptions): void {
  const { identity, instance, audited } = admitted;
  const access = schedulerAccess(identity, instance);
  const tell = (notice: Notice): void => peer.send(JSON.stringify(notice));
  const expel = (message: string): void => {
    log.warn({ framework: identity.framework, problem: message }, "expelled a framework");
    tell({ type: "expelled", message });
    peer.close();
    setTimeout(() => peer.terminate(), FAREWELL_MS).unref();
  };
  const refuseFrame = (message: string): void => {
    guard.auditor.refused(audited, message);
    expel(message);
  };
  const hasRoom = (): boolean =>
    peer.readyState === peer.OPEN && peer.bufferedAmount < MAX_BUFFERED_BYTES;

  tell({ type: "attached", identity });
  const stops = access.groups.map((group) =>
    bus.subscribe(group, (from, payload) => {
      if (access.hears(from) && hasRoom()) peer.send(Buffer.concat([headerOf(from), payload]));
    }),
  );
  peer.on("message", (data: Buffer) => {
    if (peer.readyState !== peer.OPEN) return;
    const frame = unseal(data);
    if (frame === undefined) return refuseFrame("it sent a frame with no address");
    const passed = access.pass(frame.party, frame.payload);
    if (typeof passed === "string") refuseFrame(passed);
    else bus.publish(frame.party, access.address, passed);
  });

  const timer = setInterval(() => hasRoom() && peer.ping(), PING_MS);
  // One whose token merely cannot be checked here tries another gateway.
  const unwatch = guard.keyring.watch(audited.caller, ({ code, message }) =>
    code === "unavailable" ? peer.terminate() : expel(message),
  );
  peer.on("error", () => peer.terminate());
  peer.once("close", () => {
    clearInterval(timer);
    unwatch();
    for (const stop of stops) stop();
  });
}
