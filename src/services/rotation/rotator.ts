/**
 * Takes a rotation as far as it can go. It remembers nothing: each round asks every master where
 * it is, so any gateway can go on where another was cut off, and two at once do no harm.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { KeyRotation, OwnRotation, RotateRequest, RotationOrder } from "../../api/rotation.ts";
import { HttpError } from "../../gateway/http/errors.ts";
import type { Rotator, RotatorCall } from "../../gateway/rotator.ts";
import { messageOf } from "../../runtime/log.ts";
import {
  generationHandedOut,
  type Move,
  nextMove,
  type Position,
  stepOf,
} from "../../statecharts/rotation.ts";
import { askToRenew } from "../trust/renewals.ts";
import type { AccountsKeeper, KeeperPorts } from "./accounts-keeper.ts";
import { findLaggards, type Laggard } from "./census.ts";
import { checkOrder, type Order, OwnMachine, takeOrder } from "./machine.ts";
import { callMachine, type Machine, machinesOf } from "./peers.ts";

/** With no progress for this long, it says whom it waits for. It outlasts an election. */
const STALL_MS = 12_000;
const PAUSE_MS = 250;
/** So at most 200 renewals a second, each of which costs a master a few milliseconds. */
const RENEWAL_MS = 5;
const MAX_NAMED = 100;

interface Survey {
  readonly machines: readonly Machine[];
  /** Undefined for a master that does not answer. */
  readonly reports: readonly (OwnRotation | undefined)[];
  readonly position: Position;
  /** Masters that do not answer, or have not caught up. */
  readonly laggards: readonly Laggard[];
}

export class MasterRotator implements Rotator {
  readonly #ports: KeeperPorts;
  readonly #own: OwnMachine;

  constructor(ports: KeeperPorts, accounts: AccountsKeeper) {
    this.#ports = ports;
    this.#own = new OwnMachine(ports.dir, accounts, ports.log);
  }

  showOwn({ kind }: RotatorCall): Promise<OwnRotation> {
    return this.#own.report(kind);
  }

  obey(call: RotatorCall, order: RotationOrder): Promise<OwnRotation> {
    return this.#obey(call, checkOrder(this.#ports.dir, call.kind, order));
  }

  async show(call: RotatorCall): Promise<KeyRotation> {
    const { position, laggards } = await this.#survey(call);
    return viewOf(call, position, [...laggards, ...(await this.#census(call, position))]);
  }

  async rotate(call: RotatorCall, { generation, force }: RotateRequest): Promise<KeyRotation> {
    let survey = await this.#survey(call);
    const goal = this.#goalOf(survey, generation);
    let leftBehind: readonly Laggard[] = [];
    const progress = new Progress();
    for (; ; survey = await this.#survey(call)) {
      const { machines, position, reports } = survey;
      const applied = reports.map((one) => one && { ...one, isApplied: one.problem === null });
      const move = nextMove(call.kind, goal, applied);
      if (move.type === "done") return viewOf(call, position, leftBehind);
      let { laggards } = survey;
      if (move.type === "handOut") laggards = await this.#handOut(call, position);
      const isStalled = progress.isStalled(reports, move, laggards.length);
      const isStuck = laggards.length > 0 && (isStalled || laggards.every((one) => one.isStuck));
      const isForced = move.type === "handOut" && isStuck && force === true;
      if (isForced) leftBehind = laggards;
      if ("master" in move && (move.type === "moveOn" || laggards.length === 0 || isForced)) {
        const machine = machines[move.master] as Machine;
        const failures = await this.#order(call, machine, { type: "moveOn", from: move.from });
        if (isStalled && !isForced) return viewOf(call, position, [...laggards, ...failures]);
        if (failures.length === 0) continue;
      } else if (isStuck) return viewOf(call, position, laggards);
      await sleep(PAUSE_MS + laggards.length / 10, undefined, { signal: call.signal });
    }
  }

  /** Refuses to begin what could not end. */
  #goalOf({ position, laggards }: Survey, asked: number | undefined): number {
    const next = position.generation + (position.state === "steady" ? 1 : 0);
    if (asked !== undefined && asked > next) {
      throw new HttpError("invalid", `generation: the next is ${next}`);
    }
    if ((asked ?? next) <= position.generation) return asked ?? next;
    if (existsSync(join(this.#ports.dir, "grow", "plan.json"))) {
      throw new HttpError("conflict", "the cluster is being grown: finish that first");
    }
    const problems = laggards.map(({ who, problem }) => `${who} ${problem}`);
    if (problems.length === 0) return next;
    throw new HttpError("conflict", `a rotation needs every master, and ${problems.join("; ")}`);
  }

  async #survey(call: RotatorCall): Promise<Survey> {
    const machines = machinesOf(this.#ports.dir);
    const own = this.#own.read(call.kind);
    const laggards: Laggard[] = [];
    const ask = async (machine: Machine): Promise<OwnRotation | undefined> => {
      const who = `the master on ${machine.host}`;
      try {
        const report = await (machine.isOwn
          ? this.showOwn(call)
          : callMachine(this.#ports.dir, machine, call));
        if (report.problem)
          laggards.push({ who, problem: `waits, as ${report.problem}`, isStuck: false });
        return report;
      } catch (error) {
        call.signal.throwIfAborted();
        laggards.push({ who, problem: messageOf(error), isStuck: false });
        return undefined;
      }
    };
    const reports = await Promise.all(machines.map(ask));
    const position = positionOf([own, ...reports.filter((report) => report !== undefined)]);
    return { machines, reports, position, laggards };
  }

  async #census({ kind }: RotatorCall, position: Position): Promise<Laggard[]> {
    const { dir, log } = this.#ports;
    const generation = generationHandedOut(kind, position);
    if (generation === 0) return [];
    return findLaggards(dir, kind, generation, log).catch((error: unknown) => {
      const problem = `cannot list who is on the bus (${messageOf(error)}): see \`allot status\``;
      return [{ who: "NATS", problem, isStuck: false }];
    });
  }

  async #handOut(call: RotatorCall, position: Position): Promise<Laggard[]> {
    const laggards = await this.#census(call, position);
    const keys = { [call.kind]: position.generation };
    if (laggards.length > 0)
      askToRenew(this.#ports.bus, { keys, spreadMs: laggards.length * RENEWAL_MS });
    return laggards;
  }

  /** Returns the machine if that failed. */
  async #order(call: RotatorCall, machine: Machine, order: Order): Promise<Laggard[]> {
    try {
      await (machine.isOwn
        ? this.#obey(call, order)
        : callMachine(this.#ports.dir, machine, call, order));
      return [];
    } catch (error) {
      call.signal.throwIfAborted();
      return [{ who: `the master on ${machine.host}`, problem: messageOf(error), isStuck: false }];
    }
  }

  async #obey(call: RotatorCall, order: Order): Promise<OwnRotation> {
    await this.#own.store(call.kind, order);
    if (order.type === "take") return this.showOwn(call);
    const take = takeOrder(call.kind, this.#own.read(call.kind));
    const others = machinesOf(this.#ports.dir).filter(({ isOwn }) => !isOwn);
    const [report, ...failures] = await Promise.all([
      this.showOwn(call),
      ...others.map((machine) => this.#order(call, machine, take)),
    ]);
    for (const { who, problem } of failures.flat()) {
      throw new HttpError("conflict", `could not pass the key on, as ${who} ${problem}`);
    }
    return report;
  }
}

/** That of the slowest master, unless a rotation has begun of which it has not heard. */
function positionOf(all: readonly Position[]): Position {
  const newest = Math.max(...all.map(({ generation }) => generation));
  const { generation, state } = all.reduce((a, b) => (stepOf(b) < stepOf(a) ? b : a));
  return generation < newest ? { generation: newest, state: "trusting" } : { generation, state };
}

function viewOf({ kind }: RotatorCall, position: Position, all: readonly Laggard[]): KeyRotation {
  const behind = all.slice(0, MAX_NAMED).map(({ who, problem }) => ({ who, problem }));
  return { key: kind, ...position, behind, behindCount: all.length };
}

/** A master has moved on, or fewer are behind than ever before such a move at this step. */
class Progress {
  #steps = -1;
  readonly #fewest = new Map<Move["type"], number>();
  #atMs = 0;

  isStalled(reports: Survey["reports"], { type }: Move, behind: number): boolean {
    const steps = reports.reduce((sum, report) => sum + (report ? stepOf(report) : 0), 0);
    if (steps > this.#steps) this.#fewest.clear();
    this.#steps = Math.max(steps, this.#steps);
    if (reports.some((report) => report?.isBusy)) this.#atMs = performance.now();
    if (behind < (this.#fewest.get(type) ?? Infinity)) {
      this.#fewest.set(type, behind);
      this.#atMs = performance.now();
    }
    return performance.now() > this.#atMs + STALL_MS;
  }
}
