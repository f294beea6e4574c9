/**
 * Spawned schedulers run on agents, but no agent may speak as a framework. So their frames go to
 * the leader in envelopes, and it speaks for one while the batch framework has it on that agent.
 */
import * as z from "zod";
import { type Access, type Identity, schedulerAccess } from "../../frameworks/library/access.ts";
import { ownerOf } from "../../frameworks/library/ids.ts";
import {
  type Address,
  address,
  BATCH,
  EVERYONE,
  instanceOf,
  isAddress,
  kindOf,
  MASTERS,
  nameOf,
} from "../../protocol/address.ts";
import { pack, unpack } from "../../protocol/codec.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { Bus } from "../../runtime/ports.ts";
import { createRequester, type Requester } from "../../runtime/requests.ts";

const TUNNELS: Address = "gateway._.tunnels";
const CHECK_MS = 2000;
/** A scheduler beats several times a second. */
const IDLE_MS = 10_000;
const MAX_TUNNELS = 20_000;

/** The framework's address, that of the other party, and the frame. */
const envelopeSchema = z.tuple([
  z.custom<Address>(isAddress),
  z.custom<Address>(isAddress),
  z.instanceof(Uint8Array),
]);

function open(envelope: Uint8Array): z.infer<typeof envelopeSchema> | undefined {
  return envelopeSchema.safeParse(unlessItThrows(() => unpack(envelope))).data;
}

/** The bus as the tasks of one agent see it. */
export function throughTunnels(bus: Bus, agentId: string): Bus {
  const endOf = (framework: Address): Address => address("tunnel", agentId, instanceOf(framework));
  return {
    publish(to, from, payload) {
      if (kindOf(from) !== "framework") return bus.publish(to, from, payload);
      bus.publish(TUNNELS, endOf(from), pack([from, to, payload]));
    },
    subscribe(to, receive) {
      if (kindOf(to) !== "framework") return bus.subscribe(to, receive);
      // What is said to its group comes the same way as what is said to it.
      if (to === address("framework", nameOf(to))) return () => {};
      return bus.subscribe(endOf(to), (_leader, envelope) => {
        const [, from, payload] = open(envelope) ?? [];
        if (from && payload) receive(from, payload);
      });
    },
    close: () => bus.close(),
  };
}

/** Undefined if the agent runs no scheduler of this framework; null if nobody can tell just now. */
async function vouchFor(
  requester: Requester,
  framework: string,
  agentId: string,
): Promise<Identity | undefined | null> {
  const user = ownerOf(framework);
  const patience = { timeoutMs: CHECK_MS };
  if (user === undefined) return undefined;
  for (let before: string | undefined; ; ) {
    const filter = { ofUser: user, state: "running", before, limit: MAX_PAGE } as const;
    const jobs = await requester.request(BATCH, { type: "listJobs", ...filter }, patience);
    if ("refusal" in jobs) return null;
    for (const { id, name, role } of jobs.result) {
      if (name !== `framework:${framework}`) continue;
      const request = { type: "listAttempts", user, job: id, cursor: 0, limit: 1 } as const;
      const attempts = await requester.request(BATCH, request, patience);
      if ("refusal" in attempts) return null;
      const isThere = attempts.result.running.some((attempt) => attempt.agentId === agentId);
      if (isThere) return { framework, user, admin: false, roles: [role] };
    }
    before = jobs.result[MAX_PAGE - 1]?.id;
    if (before === undefined) return undefined;
  }
}

class Tunnel {
  heardAtMs = 0;
  readonly #bus: Bus;
  readonly #end: Address;
  readonly #framework: Address;
  #access: Access | undefined;
  #stops: (() => void)[] = [];
  #checkAtMs = 0;
  #isClosed = false;

  constructor(bus: Bus, end: Address, framework: Address) {
    this.#bus = bus;
    this.#end = end;
    this.#framework = framework;
  }

  /** Frames that come during a first check are dropped, and their sender repeats them. */
  async carry(requester: Requester, to: Address, payload: Uint8Array): Promise<void> {
    this.heardAtMs = performance.now();
    if (this.heardAtMs >= this.#checkAtMs) {
      const checking = this.#check(requester);
      if (!this.#access) await checking;
    }
    const passed = this.#access?.pass(to, payload);
    if (this.#access && passed instanceof Uint8Array) {
      this.#bus.publish(to, this.#access.address, passed);
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#withdraw();
  }

  async #check(requester: Requester): Promise<void> {
    this.#checkAtMs = Infinity;
    const identity = await vouchFor(requester, nameOf(this.#framework), nameOf(this.#end));
    if (identity === undefined) this.#withdraw();
    else if (identity && !this.#access && !this.#isClosed) this.#grant(identity);
    this.#checkAtMs = performance.now() + (this.#access ? CHECK_MS : CHECK_MS / 10);
  }

  #grant(identity: Identity): void {
    const access = schedulerAccess(identity, instanceOf(this.#end));
    this.#access = access;
    const forward = (from: Address, payload: Uint8Array): void => {
      if (!access.hears(from)) return;
      this.#bus.publish(this.#end, TUNNELS, pack([access.address, from, payload]));
    };
    const groups = access.groups.filter((group) => group !== EVERYONE);
    this.#stops = groups.map((group) => this.#bus.subscribe(group, forward));
  }

  #withdraw(): void {
    this.#access = undefined;
    for (const stop of this.#stops.splice(0)) stop();
  }
}

/** Beside the master of this address, while it leads. Returns a function that stops it. */
export function serveTunnels(bus: Bus, master: Address): () => void {
  const self = address("gateway", nameOf(master), `${instanceOf(master)}-tunnels`);
  const requester = createRequester(bus, self);
  const tunnels = new Map<Address, Tunnel>();
  let isLeading = false;
  const closeIdle = (idleMs: number): void => {
    for (const [end, tunnel] of tunnels) {
      if (performance.now() - tunnel.heardAtMs < idleMs) continue;
      tunnel.close();
      tunnels.delete(end);
    }
  };
  const stops = [
    // Only a leader speaks to all the masters.
    bus.subscribe(MASTERS, (from) => {
      isLeading = from === master;
      if (!isLeading) closeIdle(0);
    }),
    bus.subscribe(TUNNELS, (end, envelope) => {
      const opened = isLeading && kindOf(end) === "tunnel" && open(envelope);
      if (!opened || (!tunnels.has(end) && tunnels.size >= MAX_TUNNELS)) return;
      const [framework, to, payload] = opened;
      const tunnel = tunnels.get(end) ?? new Tunnel(bus, end, framework);
      tunnels.set(end, tunnel);
      void tunnel.carry(requester, to, payload);
    }),
  ];
  const timer = setInterval(closeIdle, IDLE_MS, IDLE_MS).unref();
  return () => {
    clearInterval(timer);
    for (const stop of stops) stop();
    closeIdle(0);
    requester.close();
  };
}
