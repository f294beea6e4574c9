/** An agent's dealings with other agents: it keeps the routing table, and finds and is a parent. */
import { createHmac } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Address, address, kindOf, nameOf } from "../../protocol/address.ts";
import {
  type Download,
  decodeImageMessage,
  type Endpoint,
  encodeImageMessage,
  IMAGE_PEERS,
  type ImageMessage,
} from "../../protocol/images.ts";
import type { Copy } from "./copy.ts";
import { addressTowards, isLoopback, LOOPBACK, nearestFirst, networkStack } from "./network.ts";
import type { ImageOptions } from "./options.ts";
import { CHILDREN, type Choices, compareRanks, type Route, RoutingTable } from "./routing.ts";
import { PartServer, receiveParts } from "./transfer.ts";

/** How long a newcomer listens for who else has or wants the image. */
const GATHER_MS = 200;
const ASK_AGAIN_MS = 250;
const ASK_TIMEOUT_MS = 3000;
const MAX_ASKED = 48;
/** For the children of a parent that died, as the tree may have no free place above them. */
const MAX_CHILDREN = 2 * CHILDREN;

interface Holdings {
  holds(digest: string): boolean;
  /** Of one that it holds or receives. */
  copyOf(digest: string): Copy;
  /** What an agent must know to be given it. */
  secretOf(digest: string): string | undefined;
}

interface Parent {
  readonly agent: string;
  readonly parts: AsyncIterable<Buffer>;
}

type Ask = Extract<ImageMessage, { type: "ask" }>;

export class Peers {
  readonly #options: ImageOptions;
  readonly #holdings: Holdings;
  readonly #self: Address;
  readonly #stack = networkStack();
  readonly #table = new RoutingTable();
  readonly #server: PartServer;
  readonly #unsubscribe: (() => void)[];
  /** When it began, for each image that it is receiving. */
  readonly #since = new Map<string, number>();
  /** By digest and agent. */
  readonly #asked = new Map<string, (download: Download | null) => void>();
  #listening: Promise<void> | undefined;
  #endpoint: Endpoint | undefined;
  #closed = false;

  constructor(options: ImageOptions, holdings: Holdings) {
    this.#options = options;
    this.#holdings = holdings;
    this.#self = address("images", options.agentId);
    this.#server = new PartServer(holdings.copyOf, options.tls);
    this.#unsubscribe = [this.#self, IMAGE_PEERS].map((to) =>
      options.bus.subscribe(to, (from, payload) => {
        const isPeer = from !== this.#self && kindOf(from) === "images";
        const message = isPeer ? decodeImageMessage(payload) : undefined;
        if (message) this.#hear(from, message, to === IMAGE_PEERS);
      }),
    );
  }

  /** Takes its place among the image's receivers, and learns of those before it. */
  async join(digest: string, signal: AbortSignal): Promise<void> {
    await this.#listen();
    this.#table.forgetReceivers(digest);
    this.#since.set(digest, Date.now());
    this.call(digest);
    await sleep(GATHER_MS, undefined, { signal });
  }

  call(digest: string): void {
    this.#tell(IMAGE_PEERS, digest);
  }

  /** It now holds the image, or has lost it. */
  settle(digest: string): void {
    this.#since.delete(digest);
    this.call(digest);
  }

  forget(digest: string, agent: string): void {
    this.#table.forget(digest, agent);
  }

  hasParent(digest: string, excluded: ReadonlySet<string>): boolean {
    return routesOf(this.#choices(digest)).some(({ agent }) => !excluded.has(agent));
  }

  /** If it finds no parent, all that it knew of are excluded from then on. */
  async attach(
    copy: Copy,
    excluded: Set<string>,
    signal: AbortSignal,
  ): Promise<Parent | undefined> {
    const { digest } = copy;
    const choices = this.#choices(digest);
    for (const insists of [false, true]) {
      let asked = 0;
      for await (const { agent } of this.#inOrder(digest, choices, excluded)) {
        if (excluded.has(agent)) continue;
        if (++asked > MAX_ASKED) break;
        signal.throwIfAborted();
        const download = await this.#ask(agent, digest, insists);
        const tls = this.#options.tls && { ca: this.#options.tls.ca, agent };
        if (download) return { agent, parts: receiveParts(download, copy.parts, signal, tls) };
        if (download === null) continue;
        excluded.add(agent);
        this.forget(digest, agent);
      }
    }
    for (const { agent } of routesOf(choices)) excluded.add(agent);
    return undefined;
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const unsubscribe of this.#unsubscribe) unsubscribe();
    for (const answer of this.#asked.values()) answer(null);
    await this.#listening;
    this.#server.close();
  }

  #choices(digest: string): Choices {
    const sinceMs = this.#since.get(digest) ?? 0;
    return this.#table.choices(digest, { agent: this.#options.agentId, sinceMs });
  }

  async *#inOrder(digest: string, choices: Choices, excluded: Set<string>): AsyncGenerator<Route> {
    if (choices.parent) yield choices.parent;
    const holders = choices.holders.filter(({ agent }) => !excluded.has(agent));
    const { near, dead } = await nearestFirst(holders, this.#endpoint);
    for (const { agent } of dead) {
      excluded.add(agent);
      this.forget(digest, agent);
    }
    yield* near;
    yield* choices.others;
  }

  /** Null if it refuses, and undefined if it is silent. */
  #ask(agent: string, digest: string, insists: boolean): Promise<Download | null | undefined> {
    const key = `${digest} ${agent}`;
    const proof = this.#proofFor(digest, this.#options.agentId);
    const ask: Ask = { type: "ask", digest, sinceMs: this.#since.get(digest) ?? 0, insists, proof };
    const send = (): void => this.#send(address("images", agent), ask);
    return new Promise((resolve) => {
      const finish = (download?: Download | null): void => {
        clearInterval(again);
        clearTimeout(timeout);
        this.#asked.delete(key);
        resolve(download);
      };
      const again = setInterval(send, ASK_AGAIN_MS);
      const timeout = setTimeout(finish, ASK_TIMEOUT_MS);
      this.#asked.set(key, finish);
      send();
    });
  }

  #hear(from: Address, message: ImageMessage, isToGroup: boolean): void {
    const agent = nameOf(from);
    const { digest } = message;
    if (message.type === "ask") {
      this.#send(from, { type: "answer", digest, pass: this.#downloadFor(agent, message) });
    } else if (message.type === "answer") {
      this.#asked.get(`${digest} ${agent}`)?.(message.pass);
    } else if (message.type === "lacking") {
      this.forget(digest, agent);
    } else {
      const { endpoint } = message;
      const sinceMs = message.type === "receiving" ? message.sinceMs : undefined;
      const isReachable = !isLoopback(endpoint.host) || endpoint.stack === this.#stack;
      if (isReachable) this.#table.note(digest, { agent, endpoint, sinceMs });
      if (isToGroup && sinceMs !== undefined && this.#mayFeed(digest, agent, sinceMs)) {
        void this.#listen().then(() => this.#tell(from, digest));
      }
    }
  }

  #mayFeed(digest: string, agent: string, sinceMs: number): boolean {
    if (this.#holdings.holds(digest)) return true;
    const own = { agent: this.#options.agentId, sinceMs: this.#since.get(digest) ?? Infinity };
    return compareRanks(own, { agent, sinceMs }) < 0;
  }

  #downloadFor(agent: string, { digest, sinceMs, insists, proof }: Ask): Download | null {
    const endpoint = this.#endpoint;
    if (endpoint === undefined || !this.#mayFeed(digest, agent, sinceMs)) return null;
    if (proof === undefined || proof !== this.#proofFor(digest, agent)) return null;
    const ticket = this.#server.ticketFor(agent, digest, insists ? MAX_CHILDREN : CHILDREN);
    return ticket === undefined ? null : { ticket, endpoint };
  }

  /** It is of no use to another agent, as the bus vouches for the sender of each message. */
  #proofFor(digest: string, agent: string): string | undefined {
    const secret = this.#holdings.secretOf(digest);
    return secret && createHmac("sha256", secret).update(agent).digest("base64");
  }

  #tell(to: Address, digest: string): void {
    const endpoint = this.#endpoint;
    const sinceMs = this.#since.get(digest);
    if (endpoint === undefined) return;
    if (this.#holdings.holds(digest)) this.#send(to, { type: "holding", digest, endpoint });
    else if (sinceMs === undefined) this.#send(to, { type: "lacking", digest });
    else this.#send(to, { type: "receiving", digest, endpoint, sinceMs });
  }

  #send(to: Address, message: ImageMessage): void {
    if (!this.#closed) this.#options.bus.publish(to, this.#self, encodeImageMessage(message));
  }

  /** An agent that cannot listen still gets its images, and feeds nobody. */
  #listen(): Promise<void> {
    const { towards, agentId, log, tls, allowPlaintext } = this.#options;
    const open = async (): Promise<void> => {
      let host = towards === undefined ? LOOPBACK : await addressTowards(towards);
      if (!isLoopback(host) && !tls && !allowPlaintext) {
        log.warn("with neither TLS nor --allow-plaintext, it serves images to no other machine");
        host = LOOPBACK;
      }
      if (this.#closed) return;
      const port = await this.#server.listen(host);
      this.#endpoint = { host, port, stack: isLoopback(host) ? this.#stack : undefined };
      log.info({ agentId, host, port }, "serving images to other agents");
    };
    this.#listening ??= open().catch((err: unknown) => {
      this.#listening = undefined;
      log.warn({ err }, "cannot serve images to other agents");
    });
    return this.#listening;
  }
}

function routesOf({ parent, holders, others }: Choices): Route[] {
  return [...(parent ? [parent] : []), ...holders, ...others];
}
