/** Where an agent is on the network, and how near others are. */
import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { connect, isIP } from "node:net";
import { hostname } from "node:os";
import type { Endpoint } from "../../protocol/images.ts";
import { orUndefined } from "../system/errors.ts";
import { bootId } from "../system/processes.ts";
import type { Route } from "./routing.ts";

const MAX_PROBED = 16;
const PROBE_TIMEOUT_MS = 1500;
/** How long the others get, once the nearest has answered. */
const PROBE_LINGER_MS = 20;
const ANY_PORT = 9;

export const LOOPBACK = "127.0.0.1";

export function isLoopback(address: string): boolean {
  return /^127(\.\d+){3}$/.test(address) || address === "::1" || address === "localhost";
}

/** The name in an agent's certificate. No host can have it. */
export function agentTlsName(agentId: string): string {
  return `${agentId}.agent.allot.invalid`;
}

/** The same for two processes only if they share a loopback interface. */
export function networkStack(): string {
  const boot = bootId() || hostname();
  return `${boot} ${orUndefined(() => readlinkSync("/proc/self/ns/net"))}`;
}

/** Connecting a datagram socket sends nothing, but has the kernel choose a route. */
export async function addressTowards(server: string): Promise<string> {
  const host = isIP(server) ? server : server.replace(/:\d+$/, "").replace(/^\[|\]$/g, "");
  const { address, family } = await lookup(host);
  const socket = createSocket(family === 6 ? "udp6" : "udp4");
  try {
    socket.connect(ANY_PORT, address);
    await once(socket, "connect");
    return socket.address().address;
  } finally {
    socket.close();
  }
}

function sharedPrefix(a: string, b: string): number {
  const theirs = b.split(/[.:]/);
  const differs = a.split(/[.:]/).findIndex((part, at) => part !== theirs[at]);
  return differs < 0 ? theirs.length : differs;
}

/**
 * Near is a short round trip: it connects to them all at once, and takes the order in which their
 * kernels answer. Of many, it tries those whose addresses are most like its own.
 */
export async function nearestFirst(
  routes: readonly Route[],
  own: Endpoint | undefined,
): Promise<{ near: Route[]; dead: Route[] }> {
  // At random among equals, so that a crowd of newcomers spreads out.
  const probed = routes
    .map((route) => ({
      route,
      score: sharedPrefix(route.endpoint.host, own?.host ?? "") + Math.random(),
    }))
    .sort((a, b) => b.score - a.score)
    .slice(0, MAX_PROBED)
    .map(({ route }) => route);
  const answered: Route[] = [];
  const dead: Route[] = [];
  const ending = new AbortController();
  let timer = setTimeout(() => ending.abort(), PROBE_TIMEOUT_MS);
  const probe = async (route: Route): Promise<void> => {
    const socket = connect(route.endpoint.port, route.endpoint.host).on("error", () => {});
    try {
      await once(socket, "connect", { signal: AbortSignal.any([ending.signal]) });
      if (answered.push(route) > 1) return;
      clearTimeout(timer);
      timer = setTimeout(() => ending.abort(), PROBE_LINGER_MS);
    } catch {
      if (!ending.signal.aborted || answered.length === 0) dead.push(route);
    } finally {
      socket.destroy();
    }
  };
  await Promise.all(probed.map(probe));
  clearTimeout(timer);
  const slow = probed.filter((route) => !answered.includes(route) && !dead.includes(route));
  return { near: [...answered, ...slow], dead };
}
