/** One move from a world to the next: the shells, the bus and the lease. */
import type { Effect, HostEffect, Input } from "../../src/actors/actor.ts";
import { type Address, kindOf } from "../../src/protocol/address.ts";
import type { Frame, FrameOf } from "../../src/protocol/frame.ts";
import { DISMISSAL } from "../../src/protocol/messages.ts";
import type { Dialled } from "./facts.ts";
import type { Part } from "./graph.ts";
import { agentDied, executorDied, performOnHost } from "./host.ts";
import { checkEpoch, checkLeader } from "./invariants.ts";
import { open, write } from "./journal.ts";
import type { Life, Step } from "./lives.ts";
import type { Model } from "./model.ts";
import { Violation } from "./scenario.ts";
import { GATEWAY, hearReply } from "./user.ts";
import { copyOf, type Letter, type Shell, type World } from "./world.ts";

/** Past this, actors that answer each other at once are taken to do so for ever. */
const MAX_STEPS_PER_MOVE = 1000;

type Send = Extract<Effect, { type: "send" }>;

export class Move {
  readonly model: Model;
  readonly world: World;
  /** For a trace: what the move led to. */
  readonly notes: string[] | null;
  /** Delivered before the move ends. */
  readonly #atOnce: Letter[] = [];

  constructor(model: Model, from: World, notes: string[] | null = null) {
    this.model = model;
    this.world = copyOf(from);
    this.notes = notes;
  }

  finish(): World {
    for (let steps = 0; this.#atOnce.length > 0; steps++) {
      const { to, inputs } = this.#atOnce.shift();
      if (steps > MAX_STEPS_PER_MOVE) throw new Violation("no actor fails", "an endless exchange");
      this.deliver(to, inputs);
    }
    this.world.letters = this.world.letters.filter((letter) => !this.#isSpent(letter));
    return this.world;
  }

  /** From a peer of an older epoch, and ignored now, so ignored whenever it comes. */
  #isSpent({ to, inputs }: Letter): boolean {
    const life = this.world.lives[to];
    const [input] = inputs.value;
    if (input.type !== "frame" || kindOf(input.from) !== life.calls?.kind) return false;
    if (!("epoch" in input.frame) || input.frame.epoch >= life.calls.epoch) return false;
    const { next, effects } = this.model.lives.take(life, inputs);
    return next === life && effects.length === 0;
  }

  start(service: number, generation = 0): void {
    const { model, world } = this;
    const starts = world.shells[service].value.starts + 1;
    this.changeShell(service, { starts });
    world.lives[service] = model.memo("begin", `${service} ${starts} ${generation}`, () =>
      model.lives.begin(model.services[service].create(`${starts}`, generation)),
    );
    this.post(model.letter(service, model.inputs({ type: "start" })), true);
  }

  /** What it has sent stays on its way. What it has not stored is lost. */
  kill(service: number): void {
    const { world } = this;
    world.lives[service] = null;
    world.letters = world.letters.filter(({ to }) => to !== service);
    this.changeShell(service, { groups: [], journal: null, writes: [], isStalled: undefined });
    const { kind, machine } = this.model.services[service];
    if (kind === "executor") executorDied(this, machine);
    if (kind === "agent") agentDied(this, machine);
  }

  post(letter: Letter, isAtOnce = false): void {
    const { letters, lives, shells } = this.world;
    if (lives[letter.to] === null) return;
    if (shells[letter.to].value.isCutOff && letter.inputs.value[0].type === "frame") return;
    if (isAtOnce) this.#atOnce.push(letter);
    else letters.splice(letters.findLastIndex(({ lane }) => lane <= letter.lane) + 1, 0, letter);
  }

  /** Ahead of all else that arrives within this move. */
  postFirst(letter: Letter): void {
    this.#atOnce.unshift(letter);
  }

  deliver(service: number, inputs: Part<readonly Input[]>): void {
    const life = this.world.lives[service];
    if (life !== null) this.apply(service, this.model.lives.take(life, inputs));
  }

  /** `isResend`: its frames arrive within this move. */
  apply(service: number, { next, effects }: Step, isResend = false): void {
    const { world, model } = this;
    checkEpoch(world.lives[service], next);
    world.lives[service] = next;
    if (next.overLent !== undefined)
      throw new Violation("no resource is lent twice", `${next.actor.address} ${next.overLent}`);
    if (next.epoch !== undefined) checkLeader(this, next.epoch, next.actor.address);
    if (next.hasHold) model.sights.add(next.epoch > 1 ? "a hold by a new leader" : "a hold");
    // The records of one step are stored together.
    let writes = world.shells[service].value.writes;
    let hasStored = false;
    for (const part of effects) {
      const effect = part.value;
      if (effect.type === "listen") {
        this.changeShell(service, { groups: effect.groups });
      } else if (effect.type === "open" || effect.type === "close") {
        const journal = effect.type === "open" ? { term: effect.term, isOpen: false } : null;
        [writes, hasStored] = [[], false];
        this.changeShell(service, { journal, writes, isStalled: undefined });
      } else if (effect.type === "store") {
        if (!world.shells[service].value.journal?.isOpen)
          throw new Violation("no actor fails", `${next.actor.address} stored with no journal`);
        if (!hasStored && !world.shells[service].value.isStalled)
          writes = [...writes, { records: [], held: [] }];
        hasStored = true;
        const { records, held } = writes.at(-1);
        writes = writes.with(-1, { records: [...records, part], held });
      } else if (writes.length === 0 || (effect.type === "send" && effect.urgent)) {
        this.perform(service, part, isResend);
      } else {
        const { records, held } = writes.at(-1);
        writes = writes.with(-1, { records, held: [...held, part] });
      }
    }
    if (world.lives[service] === null) return;
    if (!model.scenario.slow?.writes?.includes(model.services[service].name)) {
      if (writes.length > 0) write(this, service, writes[0], true);
      if (world.shells[service].value.journal?.isOpen === false) open(this, service);
    } else if (writes !== world.shells[service].value.writes) {
      this.changeShell(service, { writes });
    }
  }

  /** Something that a scenario may ask to be shown. */
  see(sight: string, subject = ""): void {
    const note = subject === "" ? sight : `${subject}: ${sight}`;
    this.model.sights.add(sight);
    this.notes?.push(note);
    if (this.model.scenario.never?.includes(sight))
      throw new Violation("nothing happens without cause", `${note}, which nothing called for`);
  }

  changeShell(service: number, change: Partial<Shell>): void {
    const { shells } = this.world;
    shells[service] = this.model.pool.of({ ...shells[service].value, ...change });
  }

  perform(service: number, part: Part<Effect>, isResend: boolean): void {
    const { world, model } = this;
    const effect = part.value;
    const life = world.lives[service];
    if (life === null) return;
    if (effect.type === "send") {
      this.#send(service, life, part as Part<Send>, isResend);
    } else if (effect.type === "readLease" || effect.type === "claimLease") {
      const won = effect.type === "claimLease" && effect.revision === world.lease.value.revision;
      if (won)
        world.lease = model.pool.of({ revision: effect.revision + 1, holder: effect.holder });
      this.post(
        model.letter(service, model.inputs({ type: "lease", lease: world.lease.value, won })),
      );
    } else if (effect.type === "exit") {
      if (effect.error === DISMISSAL) this.see("dismissed", life.actor.address);
      else if (effect.error !== undefined)
        throw new Violation("no actor fails", `${life.actor.address} gave up: ${effect.error}`);
      this.kill(service);
    } else {
      performOnHost(this, model.services[service].machine, effect as HostEffect);
    }
  }

  #send(service: number, life: Life, part: Part<Send>, isResend: boolean): void {
    const { model, world } = this;
    const { to, frame, from = life.actor.address } = part.value;
    if (world.shells[service].value.isCutOff) return;
    if (to === GATEWAY) return hearReply(this, frame as FrameOf<"reply">);
    const { slow, bystanders } = model.scenario;
    const { whole, acknowledgement, rest } = model.memo(from, part, () =>
      split(model, from, to, frame),
    );
    const { machine, name } = model.services[service];
    for (const receiver of this.listenersOf(to)) {
      if (receiver === service || world.shells[service].value.outOfReach?.includes(receiver))
        continue;
      if (this.#isHeldBack(service, receiver, frame, whole)) continue;
      const isLocal = machine !== undefined && machine === model.services[receiver].machine;
      const isAside =
        bystanders?.includes(name) || bystanders?.includes(model.services[receiver].name);
      const isAtOnce = isResend || isAside || (isLocal && !slow?.executors);
      if (frame.type !== "data" || slow?.acknowledgements) {
        this.post(model.letter(receiver, whole), isAtOnce);
        continue;
      }
      const isNews = world.lives[receiver].sessions.some(
        ({ peer, epoch, session, acked }) =>
          peer === from && epoch === frame.epoch && session === frame.session && acked < frame.ack,
      );
      if (isNews) this.post(model.letter(receiver, acknowledgement), true);
      if (frame.messages.length > 0) this.post(model.letter(receiver, rest), isAtOnce);
    }
  }

  #isHeldBack(service: number, to: number, frame: Frame, inputs: Part<readonly Input[]>): boolean {
    const { tap } = this.world.shells[service].value;
    if (tap?.to !== to || tap.type !== frame.type) return false;
    if (frame.type === "data" && frame.messages.length === 0) return false;
    this.changeShell(service, { tap: undefined });
    this.post(this.model.letter(to, inputs, true));
    return !tap.isCopy;
  }

  listenersOf(to: Address): number[] {
    const { lives, shells } = this.world;
    const services: number[] = [];
    for (let service = 0; service < lives.length; service++) {
      if (lives[service]?.actor.address === to || shells[service].value.groups.includes(to))
        services.push(service);
    }
    return services;
  }

  resend(service: number): void {
    this.apply(service, this.model.lives.resend(this.world.lives[service]), true);
    if (this.world.shells[service].value.isCutOff) return;
    for (const dialled of this.world.lives[service]?.dialled ?? []) this.#beat(service, dialled);
  }

  /** A dialer's heartbeat. A dead peer's silence ends the session just as its `reset` would. */
  #beat(service: number, dialled: Dialled): void {
    const { model } = this;
    const { self, peer, epoch, session, sent, received } = dialled;
    const [receiver] = this.listenersOf(peer);
    if (this.world.shells[service].value.outOfReach?.includes(receiver)) return;
    if (receiver === undefined) this.see("a dead peer's silence", self);
    const inputs = model.memo(receiver === undefined ? "silence" : "beat", dialled, () => {
      const beat = { type: "data", epoch, session, seq: sent, ack: received, messages: [] };
      return receiver === undefined
        ? model.inputs(arrival(peer, self, { type: "reset", epoch, session }))
        : model.inputs(arrival(self, peer, beat as Frame));
    });
    this.post(model.letter(receiver ?? service, inputs), true);
  }
}

function arrival(from: Address, to: Address, frame: Frame): Input {
  return { type: "frame", from, to, frame };
}

/** A data frame, also as a bare acknowledgement and as the messages without it. */
function split(model: Model, from: Address, to: Address, frame: Frame) {
  const as = (change: object) => model.inputs(arrival(from, to, { ...frame, ...change } as Frame));
  if (frame.type !== "data") return { whole: as({}) };
  return { whole: as({}), acknowledgement: as({ seq: 0, messages: [] }), rest: as({ ack: 0 }) };
}
