/** What every request passes first, whether of the API, of a framework or of the Mesos API. */
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { HttpError } from "../http/errors.ts";
import type { AnonymousConnections } from "./anonymous.ts";
import { Auditor, type AuditorOptions } from "./audit.ts";
import type { Caller, Keyring } from "./auth.ts";
import { Limiter } from "./limits.ts";

export interface GuardOptions extends AuditorOptions {
  readonly keyring: Keyring;
  readonly limits?: ConstructorParameters<typeof Limiter>[0] | undefined;
}

/** Whose limits a request counts against. Users' names hold no space. */
export function accountOf({ isAgent, user, token }: Caller): string {
  return isAgent ? `agent ${token}` : user;
}

export class Guard {
  readonly keyring: Keyring;
  readonly limiter: Limiter;
  readonly auditor: Auditor;
  readonly anonymous: AnonymousConnections;
  readonly #known = new WeakSet<Socket>();

  constructor(options: GuardOptions, anonymous: AnonymousConnections) {
    this.keyring = options.keyring;
    this.limiter = new Limiter(options.limits);
    this.auditor = new Auditor(options);
    this.anonymous = anonymous;
  }

  /** Says who calls, and counts the request against their rate. */
  async identify(
    request: IncomingMessage,
    secretOf: (request: IncomingMessage) => string,
    response?: ServerResponse,
  ): Promise<Caller> {
    let caller: Caller;
    try {
      caller = await this.keyring.authenticate(secretOf(request));
    } catch (error) {
      if (error instanceof HttpError && error.code === "unauthorized") this.countAnonymous(request);
      throw error;
    }
    if (!this.#known.has(request.socket)) this.#adopt(request.socket, caller, response);
    this.limiter.countRequest(accountOf(caller));
    return caller;
  }

  countAnonymous({ socket }: IncomingMessage): void {
    this.limiter.countAnonymous(socket.remoteAddress ?? "");
  }

  /** From now on the connection counts as its user's. One too many is served, and then closed. */
  #adopt(socket: Socket, caller: Caller, response: ServerResponse | undefined): void {
    const { connections } = this.limiter;
    if (socket.destroyed) return;
    this.#known.add(socket);
    this.anonymous.remove(socket);
    if (connections.has(accountOf(caller)))
      socket.once("close", connections.take(accountOf(caller)));
    else response?.setHeader("connection", "close");
  }
}
