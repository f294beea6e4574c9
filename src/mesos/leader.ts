/** Who leads, where its Mesos port is, and which agents it has: asked over the bus, like any gateway. */
import { address, LEADER } from "../protocol/address.ts";
import { allPages } from "../protocol/collections.ts";
import { MAX_PAGE } from "../protocol/requests.ts";
import type * as view from "../protocol/views.ts";
import type { Logger } from "../runtime/log.ts";
import type { Bus } from "../runtime/ports.ts";
import { createRequester, type Requester, serveRequests } from "../runtime/requests.ts";
import { Refusal } from "./refusal.ts";

const TIMEOUT_MS = 1000;
/** Calls come in bursts, and one answer does for all of a burst. */
const FRESH_MS = 200;

export class Leadership {
  readonly #name: string;
  readonly #authority: string;
  readonly #requester: Requester;
  readonly #stopServing: () => void;
  #latest: { atMs: number; leader: Promise<string | undefined> } | undefined;

  /** `authority` is this server's `host:port`. */
  constructor(bus: Bus, name: string, instance: string, authority: string, log: Logger) {
    this.#name = name;
    this.#authority = authority;
    this.#requester = createRequester(bus, address("gateway", name, `${instance}-mesos`));
    this.#stopServing = serveRequests(
      bus,
      address("gateway", name, "mesos"),
      () => ({ result: { authority } }),
      log,
    );
  }

  /** The leading master's name; undefined while there is none. */
  leader(): Promise<string | undefined> {
    if (this.#latest === undefined || performance.now() > this.#latest.atMs + FRESH_MS) {
      const asked = this.#requester.request(LEADER, { type: "status" }, { timeoutMs: TIMEOUT_MS });
      const leader = asked.then(
        (answer) => ("result" in answer ? answer.result.leader : undefined),
        () => undefined,
      );
      this.#latest = { atMs: performance.now(), leader };
    }
    return this.#latest.leader;
  }

  /** Throws the redirect, unless this master leads; with `always`, even then. */
  async redirect(path: string, always = false): Promise<void> {
    const leader = await this.leader();
    if (leader === undefined) throw new Refusal(503, "No leader elected");
    if (leader === this.#name && !always) return;
    let authority = this.#authority;
    if (leader !== this.#name) {
      const answer = await this.#requester.request(
        address("gateway", leader, "mesos"),
        { type: "locate" },
        { timeoutMs: TIMEOUT_MS },
      );
      if ("refusal" in answer) throw new Refusal(503, `The leader, ${leader}, has no Mesos port`);
      authority = answer.result.authority;
    }
    throw new Refusal(307, "", { Location: `//${authority}${path}` });
  }

  async agents(): Promise<view.Agent[]> {
    const agents = await allPages<view.Agent>(MAX_PAGE, async (last) => {
      const request = { type: "listAgents", after: last?.name, limit: MAX_PAGE } as const;
      const answer = await this.#requester.request(LEADER, request, { timeoutMs: 5 * TIMEOUT_MS });
      if ("refusal" in answer) throw new Refusal(503, answer.refusal.message);
      return answer.result;
    });
    return agents.filter(({ state }) => state !== "lost");
  }

  close(): void {
    this.#stopServing();
    this.#requester.close();
  }
}
