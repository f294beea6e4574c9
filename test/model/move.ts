/** One move from a world to the next: the shells, the bus, the journals and the lease. */
import type { Effect, HostEffect, Input } from "../../src/actors/actor.ts";
import { type Address, address, kindOf } from "../../src/protocol/address.ts";
import type { Frame, FrameOf } from "../../src/protocol/frame.ts";
import type { Part } from "./graph.ts";
import { agentDied, executorDied, performOnHost } from "./host.ts";
import { checkLeader, recordOutcomes } from "./invariants.ts";
import type { Life, Step } from "./lives.ts";
import type { Model } from "./model.ts";
import { Violation } from "./scenario.ts";
import { copyOf, type Letter, type Shell, type World } from "./world.ts";

export const GATEWAY = address("gateway", "user", "1");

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
    for (const [steps, { to, inputs }] of this.#atOnce.entries()) {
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

  start(seat: number, generation = 0): void {
    const { model, world } = this;
    const starts = world.shells[seat].value.starts + 1;
    this.#changeShell(seat, { starts });
    world.lives[seat] = model.memo("begin", `${seat} ${starts} ${generation}`, () =>
      model.lives.begin(model.seats[seat].create(`${starts}`, generation)),
    );
    this.post(model.letter(seat, model.inputs({ type: "start" })), true);
  }

  /** What it has sent stays on its way. What it has not stored is lost. */
  kill(seat: number): void {
    const { world } = this;
    world.lives[seat] = null;
    world.letters = world.letters.filter(({ to }) => to !== seat);
    this.#changeShell(seat, { groups: [], journal: null, writes: [] });
    const { kind, machine } = this.model.seats[seat];
    if (kind === "executor") executorDied(this, machine);
    if (kind === "agent") agentDied(this, machine);
  }

  post(letter: Letter, isAtOnce = false): void {
    const { letters, lives } = this.world;
    if (lives[letter.to] === null) return;
    if (isAtOnce) this.#atOnce.push(letter);
    else letters.splice(letters.findLastIndex(({ lane }) => lane <= letter.lane) + 1, 0, letter);
  }

  deliver(seat: number, inputs: Part<readonly Input[]>): void {
    const life = this.world.lives[seat];
    if (life !== null) this.apply(seat, this.model.lives.take(life, inputs));
  }

  /** `isResend`: its frames arrive within this move. */
  apply(seat: number, { next, effects }: Step, isResend = false): void {
    const { world, model } = this;
    world.lives[seat] = next;
    if (next.overLent !== undefined)
      throw new Violation("no resource is lent twice", `${next.actor.address} ${next.overLent}`);
    if (next.epoch !== undefined) checkLeader(this, next.epoch, next.actor.address);
    if (next.hasHold) model.sights.add(next.epoch > 1 ? "a hold by a new leader" : "a hold");
    // The records of one step are stored together.
    let writes = world.shells[seat].value.writes;
    let hasStored = false;
    for (const part of effects) {
      const effect = part.value;
      if (effect.type === "listen") {
        this.#changeShell(seat, { groups: effect.groups });
      } else if (effect.type === "open" || effect.type === "close") {
        const journal = effect.type === "open" ? { term: effect.term, isOpen: false } : null;
        [writes, hasStored] = [[], false];
        this.#changeShell(seat, { journal, writes });
      } else if (effect.type === "store") {
        if (!world.shells[seat].value.journal?.isOpen)
          throw new Violation("no actor fails", `${next.actor.address} stored with no journal`);
        if (!hasStored) writes = [...writes, { records: [], held: [] }];
        hasStored = true;
        writes.at(-1).records.push(part);
      } else if (writes.length === 0 || (effect.type === "send" && effect.urgent)) {
        this.#perform(seat, part, isResend);
      } else {
        const { records, held } = writes.at(-1);
        writes = writes.with(-1, { records, held: [...held, part] });
      }
    }
    if (world.lives[seat] === null) return;
    if (!model.scenario.slow?.writes?.includes(model.seats[seat].name)) {
      if (writes.length > 0) this.#write(seat, writes[0], true);
      if (world.shells[seat].value.journal?.isOpen === false) this.open(seat);
    } else if (writes !== world.shells[seat].value.writes) {
      this.#changeShell(seat, { writes });
    }
  }

  open(seat: number): void {
    const { world, model } = this;
    const { disk } = model.seats[seat];
    const { term } = world.shells[seat].value.journal;
    const { records, term: latest } = world.disks[disk].value;
    if (latest > term) return this.#fence(seat);
    world.disks[disk] = model.pool.of({ term, writer: world.lives[seat].actor.address, records });
    this.#changeShell(seat, { journal: { term, isOpen: true } });
    const opened = model.memo("opened", world.disks[disk], () =>
      model.inputs({ type: "opened", term, snapshot: null, records: recordsOf(records) }),
    );
    this.post(model.letter(seat, opened), true);
  }

  /** Ends the oldest write. `isConfirmed`: the process lives to hear of it. */
  finishWrite(seat: number, isConfirmed: boolean): void {
    const [first, ...writes] = this.world.shells[seat].value.writes;
    this.#changeShell(seat, { writes });
    this.#write(seat, first, isConfirmed);
  }

  #write(seat: number, { records, held }: Shell["writes"][number], isConfirmed: boolean): void {
    const { world, model } = this;
    const { disk, kind } = model.seats[seat];
    const before = world.disks[disk].value;
    if (before.writer !== world.lives[seat].actor.address) {
      if (isConfirmed) this.#fence(seat);
      return;
    }
    world.disks[disk] = model.pool.of({ ...before, records: [...before.records, ...records] });
    if (kind === "batch") recordOutcomes(this, recordsOf(records));
    if (isConfirmed) for (const effect of held) this.#perform(seat, effect, false);
  }

  #fence(seat: number): void {
    const { model } = this;
    const { term } = this.world.shells[seat].value.journal;
    this.#changeShell(seat, { journal: null, writes: [] });
    this.see(`${model.seats[seat].kind} fenced`);
    this.#atOnce.unshift(model.letter(seat, model.inputs({ type: "fenced", term })));
  }

  /** Something that a scenario may ask to be shown. */
  see(sight: string, subject = ""): void {
    this.model.sights.add(sight);
    this.notes?.push(subject === "" ? sight : `${subject}: ${sight}`);
  }

  #changeShell(seat: number, change: Partial<Shell>): void {
    const { shells } = this.world;
    shells[seat] = this.model.pool.of({ ...shells[seat].value, ...change });
  }

  #perform(seat: number, part: Part<Effect>, isResend: boolean): void {
    const { world, model } = this;
    const effect = part.value;
    const life = world.lives[seat];
    if (life === null) return;
    if (effect.type === "send") {
      this.#send(seat, life, part as Part<Send>, isResend);
    } else if (effect.type === "readLease" || effect.type === "claimLease") {
      const won = effect.type === "claimLease" && effect.revision === world.lease.value.revision;
      if (won)
        world.lease = model.pool.of({ revision: effect.revision + 1, holder: effect.holder });
      this.post(model.letter(seat, model.inputs({ type: "lease", lease: world.lease.value, won })));
    } else if (effect.type === "exit") {
      if (effect.error !== undefined)
        throw new Violation("no actor fails", `${life.actor.address} gave up: ${effect.error}`);
      this.kill(seat);
    } else {
      performOnHost(this, model.seats[seat].machine, effect as HostEffect);
    }
  }

  #send(seat: number, life: Life, part: Part<Send>, isResend: boolean): void {
    const { model, world } = this;
    const { to, frame } = part.value;
    const from = life.actor.address;
    if (to === GATEWAY) return this.#hearReply(frame as FrameOf<"reply">);
    const { slow, bystanders } = model.scenario;
    const { whole, acknowledgement, rest } = model.memo(from, part, () =>
      split(model, from, frame),
    );
    const { machine, name } = model.seats[seat];
    for (const receiver of this.listenersOf(to)) {
      if (receiver === seat) continue;
      const isLocal = machine !== undefined && machine === model.seats[receiver].machine;
      const isAside =
        bystanders?.includes(name) || bystanders?.includes(model.seats[receiver].name);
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

  listenersOf(to: Address): number[] {
    const { lives, shells } = this.world;
    const seats: number[] = [];
    for (let seat = 0; seat < lives.length; seat++) {
      if (lives[seat]?.actor.address === to || shells[seat].value.groups.includes(to))
        seats.push(seat);
    }
    return seats;
  }

  #hearReply({ id, answer }: FrameOf<"reply">): void {
    const { world } = this;
    if (id !== `${world.answered}`) return;
    if ("refusal" in answer) {
      if (answer.refusal.code === "unavailable") return;
      throw new Violation("no actor fails", `a request was refused: ${answer.refusal.message}`);
    }
    world.answered += 1;
    world.isAsking = false;
    this.notes?.push("the user is answered");
  }

  /** A dialer's heartbeat. A dead peer's silence ends the session just as its `reset` would. */
  beat(seat: number): void {
    const { model } = this;
    const life = this.world.lives[seat];
    if (!life?.dialled) return;
    const { peer, epoch, session, sent, received } = life.dialled;
    const [receiver] = this.listenersOf(peer);
    const inputs = model.memo(receiver === undefined ? "silence" : "beat", life, () => {
      const beat = {
        type: "data",
        epoch,
        session,
        seq: sent,
        ack: received,
        messages: [],
      } as const;
      return receiver === undefined
        ? model.inputs({ type: "frame", from: peer, frame: { type: "reset", epoch, session } })
        : model.inputs({ type: "frame", from: life.actor.address, frame: beat });
    });
    this.post(model.letter(receiver ?? seat, inputs), true);
  }
}

export function recordsOf(stores: readonly Part<Effect>[]): unknown[] {
  return stores.map(({ value }) => (value as Extract<Effect, { type: "store" }>).record);
}

/** A data frame, also as a bare acknowledgement and as the messages without it. */
function split(model: Model, from: Address, frame: Frame) {
  const as = (change: object) =>
    model.inputs({ type: "frame", from, frame: { ...frame, ...change } as Frame });
  if (frame.type !== "data") return { whole: as({}) };
  return { whole: as({}), acknowledgement: as({ seq: 0, messages: [] }), rest: as({ ack: 0 }) };
}
