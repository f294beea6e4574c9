/** The live shell: feeds an actor from the ports, and performs its effects on them. */

import type { Actor, Effect, Input } from "../../actors/actor.ts";
import type { Address } from "../../protocol/address.ts";
import { decodeFrame, encodeFrame, pack } from "../../protocol/codec.ts";
import { DISMISSAL } from "../../protocol/messages.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { type Logger, messageOf, throttledWarning } from "../log.ts";
import type { Bus, Host, Journal, Lease } from "../ports.ts";
import { countStep } from "./activity.ts";
import { EffectQueue } from "./effect-queue.ts";
import { JournalSession, type SessionOwner } from "./journal-session.ts";
import { Turns } from "./turns.ts";

/** Frames past this many in one turn are dropped; their senders repeat them. */
const MAX_INPUTS_PER_STEP = 200_000;

export interface Ports {
  /** May be shared, so the shell leaves it open. */
  readonly bus: Bus;
  readonly log: Logger;
  readonly journal?: Journal;
  readonly lease?: Lease;
  /** Closed when the actor ends. */
  readonly host?: Host;
}

export interface RunningActor {
  /** Settles once all is released. Rejects on `exit` with an error, a throw or unreadable storage. */
  readonly done: Promise<void>;
  /** Delivers `stop`, and waits for the actor to exit. */
  stop(): Promise<void>;
  /** Stops at once, as a crash would. Never rejects. */
  close(): Promise<void>;
}

export interface WakeableActor extends RunningActor {
  /** Steps the actor soon, with no input: for one whose state its owner has changed. */
  wake(): void;
}

export function runActor<State>(actor: Actor<State>, ports: Ports): WakeableActor {
  return new Shell(actor, ports);
}

type Queued = Exclude<Effect, { type: "store" | "open" | "close" | "listen" | "log" }>;

class Shell<State> implements WakeableActor {
  readonly done: Promise<void>;
  readonly #actor: Actor<State>;
  readonly #ports: Ports;
  readonly #turns = new Turns((nowMs) => this.#step(nowMs));
  readonly #queue = new EffectQueue<Queued>((effect) => this.#perform(effect));
  readonly #subscriptions = new Map<Address, () => void>();
  readonly #warnDropped: (fields: Record<string, unknown>) => void;
  readonly #warnLease: (fields: Record<string, unknown>) => void;
  #inbox: Input[] = [];
  /** Of the step being performed. */
  #records: unknown[] = [];
  #session: JournalSession | undefined;
  #sessionsClosed: Promise<void> = Promise.resolve();
  #settle: (outcome: Promise<void>) => void = () => {};
  #ended = false;

  constructor(actor: Actor<State>, ports: Ports) {
    this.#actor = actor;
    this.#ports = ports;
    this.#warnDropped = throttledWarning(ports.log, "dropped a bus message");
    this.#warnLease = throttledWarning(ports.log, "the lease store did not answer");
    this.done = new Promise((resolve) => {
      this.#settle = resolve;
    });
    // A failure is logged, so it need not also crash a caller that has yet to look.
    this.done.catch(() => {});
    this.#deliver({ type: "start" });
    this.#listen([]);
    ports.host?.attach(this.#deliver);
  }

  // Bound, so that they can be handed on as callbacks.
  readonly stop = (): Promise<void> => {
    this.#deliver({ type: "stop" });
    return this.done;
  };

  readonly close = (): Promise<void> => {
    this.#end();
    return this.done.catch(() => {});
  };

  readonly wake = (): void => {
    if (!this.#ended) this.#turns.soon();
  };

  readonly #deliver = (input: Input): void => {
    if (this.#ended) return;
    this.#inbox.push(input);
    this.#turns.soon();
  };

  #receive(from: Address, to: Address, payload: Uint8Array): void {
    const decoded =
      this.#inbox.length < MAX_INPUTS_PER_STEP ? decodeFrame(payload) : { problem: "overloaded" };
    if ("frame" in decoded) return this.#deliver({ type: "frame", from, to, frame: decoded.frame });
    this.#warnDropped({ from, problem: decoded.problem });
    if ("reply" in decoded && decoded.reply)
      this.#ports.bus.publish(from, this.#actor.address, decoded.reply);
  }

  readonly #fail = (error: unknown): void => {
    this.#end(error instanceof Error ? error : new Error(String(error)));
  };

  #step(nowMs: number): void {
    const actor = this.#actor;
    const inputs = this.#inbox;
    this.#inbox = [];
    countStep(inputs.length);
    if (inputs.some(({ type }) => type === "stalled")) this.#queue.revoke();
    try {
      for (const effect of actor.step(actor.state, inputs, { nowMs, wallMs: Date.now() })) {
        this.#accept(effect);
        if (this.#ended) return;
      }
      if (this.#records.length > 0) {
        this.#session?.write(pack(this.#records));
        this.#records = [];
      }
      this.#turns.wakeAt(actor.wakeAtMs(actor.state), performance.now());
      this.#session?.stepped();
    } catch (error) {
      this.#fail(error);
    }
  }

  #accept(effect: Effect): void {
    switch (effect.type) {
      case "store":
        if (!this.#session) throw new Error("the actor stored a record with no journal open");
        if (this.#records.push(effect.record) === 1) this.#queue.wrote();
        break;
      case "open":
        this.#openJournal(effect.term);
        break;
      case "close":
        this.#closeJournal();
        break;
      case "listen":
        this.#listen(effect.groups);
        break;
      case "log":
        this.#ports.log[effect.level](effect.fields ?? {}, effect.message);
        break;
      default:
        if (effect.type === "send" && effect.urgent) this.#perform(effect);
        else this.#queue.push(effect);
    }
  }

  #perform(effect: Queued): void {
    if (this.#ended) return;
    switch (effect.type) {
      case "send":
        this.#ports.bus.publish(
          effect.to,
          effect.from ?? this.#actor.address,
          encodeFrame(effect.frame),
        );
        break;
      case "readLease":
      case "claimLease":
        void this.#askLease(this.#port("lease"), effect);
        break;
      case "exit":
        this.#end(effect.error === undefined ? undefined : new Error(effect.error));
        break;
      default:
        this.#port("host").perform(effect);
    }
  }

  #port<Name extends keyof Ports>(name: Name): NonNullable<Ports[Name]> {
    const port = this.#ports[name];
    if (!port) throw new Error(`${this.#actor.address} needs a ${name}, and was given none`);
    return port;
  }

  #listen(groups: readonly Address[]): void {
    const wanted = new Set([this.#actor.address, ...groups]);
    for (const [to, unsubscribe] of this.#subscriptions) {
      if (wanted.delete(to)) continue;
      unsubscribe();
      this.#subscriptions.delete(to);
    }
    for (const to of wanted) {
      const receive = (from: Address, payload: Uint8Array) => this.#receive(from, to, payload);
      this.#subscriptions.set(to, this.#ports.bus.subscribe(to, receive));
    }
  }

  async #askLease(lease: Lease, effect: Extract<Effect, { type: `${string}Lease` }>) {
    try {
      if (effect.type === "claimLease") {
        const revision = await lease.claim(effect.revision, effect.holder);
        if (revision !== null) {
          this.#deliver({ type: "lease", lease: { revision, holder: effect.holder }, won: true });
          return;
        }
      }
      this.#deliver({ type: "lease", lease: await lease.read(), won: false });
    } catch (error) {
      if (error instanceof StorageUnreadable) this.#fail(error);
      if (this.#ended) return;
      this.#warnLease({ problem: messageOf(error) });
      this.#deliver({ type: "leaseUnknown" });
    }
  }

  #openJournal(term: number): void {
    this.#closeJournal();
    const owner: SessionOwner = {
      log: this.#ports.log,
      deliver: this.#deliver,
      fail: this.#fail,
      stored: (writes) => this.#queue.stored(writes),
      snapshot: () => this.#actor.snapshot(this.#actor.state),
      fenced: (lostTerm) => {
        this.#closeJournal();
        // First, so that the actor answers no other input of this turn as the writer.
        this.#inbox.unshift({ type: "fenced", term: lostTerm });
        this.#turns.soon();
      },
    };
    this.#session = new JournalSession(this.#port("journal"), term, owner, this.#sessionsClosed);
  }

  #closeJournal(): void {
    if (!this.#session) return;
    this.#sessionsClosed = this.#session.close();
    this.#session = undefined;
    this.#records = [];
    this.#queue.clear();
  }

  #end(error?: Error): void {
    if (this.#ended) return;
    this.#ended = true;
    if (error?.message === DISMISSAL) this.#ports.log.info(DISMISSAL);
    else if (error) this.#ports.log.error({ err: error }, "the actor failed");
    this.#turns.cancel();
    for (const unsubscribe of this.#subscriptions.values()) unsubscribe();
    this.#closeJournal();
    const released = Promise.allSettled([this.#sessionsClosed, this.#ports.host?.close()]);
    this.#settle(released.then(() => (error ? Promise.reject(error) : undefined)));
  }
}
