/** Who holds which image, who is receiving it, and so who should feed whom. */
import type { Endpoint } from "../../protocol/images.ts";

export const CHILDREN = 2;
const MAX_IMAGES = 1000;
const MAX_PEERS_PER_IMAGE = 4096;
const MAX_ROUTES = 100_000;

/** Orders an image's receivers. A parent always comes before its children, so no loop can form. */
interface Rank {
  readonly agent: string;
  readonly sinceMs: number;
}

export interface Route {
  readonly agent: string;
  readonly endpoint: Endpoint;
  /** Only while it receives. */
  readonly sinceMs?: number | undefined;
}

export function compareRanks(a: Rank, b: Rank): number {
  return a.sinceMs - b.sinceMs || (a.agent < b.agent ? -1 : Number(a.agent > b.agent));
}

/**
 * The place of a receiver's parent among the receivers, or -1 for a holder or the store. They form
 * binary heaps, side by side: two under each holder or, with no holder, one under the store.
 */
function parentPlace(place: number, holders: number): number {
  const roots = Math.max(1, CHILDREN * holders);
  return place < roots ? -1 : Math.floor((place - roots) / CHILDREN);
}

export interface Choices {
  /** Its parent in the balanced tree, unless that is a holder or the store. */
  readonly parent: Route | undefined;
  readonly holders: readonly Route[];
  /** The other receivers that may feed it, those likeliest to have room first. */
  readonly others: readonly Route[];
}

export class RoutingTable {
  /** The image that was heard of longest ago comes first. */
  readonly #images = new Map<string, Map<string, Route>>();
  #size = 0;

  note(digest: string, route: Route): void {
    const routes = this.#images.get(digest) ?? new Map<string, Route>();
    this.#images.delete(digest);
    this.#images.set(digest, routes);
    if (!routes.has(route.agent)) {
      if (routes.size >= MAX_PEERS_PER_IMAGE) return;
      this.#size++;
    }
    routes.set(route.agent, route);
    for (const [oldest, { size }] of this.#images) {
      if (this.#images.size <= MAX_IMAGES && this.#size <= MAX_ROUTES) break;
      this.#images.delete(oldest);
      this.#size -= size;
    }
  }

  forget(digest: string, agent: string): void {
    if (this.#images.get(digest)?.delete(agent)) this.#size--;
  }

  /** Those that still receive will say so again, and one that died will not. */
  forgetReceivers(digest: string): void {
    for (const { agent, sinceMs } of this.#images.get(digest)?.values() ?? []) {
      if (sinceMs !== undefined) this.forget(digest, agent);
    }
  }

  choices(digest: string, self: Rank): Choices {
    const routes = [...(this.#images.get(digest)?.values() ?? [])];
    const holders = routes.filter(({ sinceMs }) => sinceMs === undefined);
    const earlier = routes
      .filter((route): route is Route & Rank => route.sinceMs !== undefined)
      .filter((route) => compareRanks(route, self) < 0)
      .sort(compareRanks);
    const at = parentPlace(earlier.length, holders.length);
    const others = [...earlier.slice(at + 1), ...earlier.slice(0, Math.max(0, at))];
    return { parent: earlier[at], holders, others };
  }
}
