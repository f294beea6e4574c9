/** NATS's system account, through which a master asks the servers things and tells them whom to let in. */
import { randomUUID } from "node:crypto";
import type { Logger } from "../../runtime/log.ts";
import {
  connectNats,
  type NatsConnection,
  type NatsOptions,
} from "../../runtime/nats/connection.ts";
import { readBusAccess, readCluster } from "../state/folder.ts";
import { systemLogin } from "./accounts.ts";
import { busKeysOf, trustedAuthorities } from "./key-files.ts";

const ANSWER_MS = 3000;
/** A request is lost if it meets a reload. */
const RESEND_MS = 2000;

/** The folder's own server, and those on the other masters' machines. */
export function serversOf(dir: string): { own: string[]; others: string[] } {
  const servers = readBusAccess(dir)?.servers ?? [];
  if (servers.length === 1) return { own: servers, others: [] };
  const host = readCluster(dir)?.host?.toLowerCase();
  const isOwn = (url: string): boolean => hostOf(url) === host;
  return { own: servers.filter(isOwn), others: servers.filter((url) => !isOwn(url)) };
}

export function hostOf(url: string): string {
  return new URL(url).hostname.replace(/^\[|\]$/g, "").toLowerCase();
}

/** For a few questions: it does not follow a rotation. By default, through any server. */
export function connectSystem(
  dir: string,
  log: Logger,
  servers: readonly string[] = readBusAccess(dir)?.servers ?? [],
  manner: Pick<NatsOptions, "isBrief" | "pingMs"> = {},
): Promise<NatsConnection> {
  const ca = trustedAuthorities(dir);
  const login = systemLogin(busKeysOf(dir));
  return connectNats({ servers, ca, name: "allot system", log, ...manner, ...login });
}

export interface ServerAnswer<Data> {
  readonly server: { readonly id: string; readonly name: string };
  readonly data?: Data;
  readonly error?: { readonly description: string };
}

export async function askServer<Data>(
  system: NatsConnection,
  id: string,
  question: "VARZ" | "CONNZ",
  options: object = {},
): Promise<Data> {
  const subject = `$SYS.REQ.SERVER.${id}.${question}`;
  const reply = await system.request(subject, JSON.stringify(options), { timeout: ANSWER_MS });
  const { data, error } = reply.json<ServerAnswer<Data>>();
  if (data === undefined) throw new Error(`NATS refuses ${question}: ${error?.description}`);
  return data;
}

/** The answers of up to `count` servers. One may be down, so the rest get `restMs` after the first. */
export async function askServers<Data>(
  system: NatsConnection,
  subject: string,
  body: string,
  count: number,
  { firstMs = ANSWER_MS, restMs = ANSWER_MS } = {},
): Promise<ServerAnswer<Data>[]> {
  const answers = new Map<string, ServerAnswer<Data>>();
  let timer: NodeJS.Timeout | undefined;
  const reply = `_INBOX.system.${randomUUID()}`;
  const replies = system.subscribe(reply);
  const endIn = (ms: number): void => {
    clearTimeout(timer);
    timer = setTimeout(() => replies.unsubscribe(), ms);
  };
  endIn(firstMs);
  const send = (): void => {
    if (answers.size === 0 && !system.isClosed()) system.publish(subject, body, { reply });
  };
  const resending = setInterval(send, RESEND_MS);
  send();
  try {
    for await (const message of replies) {
      // An empty one says that nobody listens.
      if (message.data.length === 0) break;
      const answer = message.json<ServerAnswer<Data>>();
      if (answers.size === 0) endIn(restMs);
      if (answers.set(answer.server.id, answer).size === count) break;
    }
  } finally {
    clearTimeout(timer);
    clearInterval(resending);
  }
  return [...answers.values()];
}
