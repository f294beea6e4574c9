/** A framework on the real driver. Each task is a demand of its own, the costliest way to ask. */
import { accept, decline, demand, setCount } from "../../src/actors/framework/actions.ts";
import {
  checkLink,
  createDriver,
  type Driver,
  type DriverEvent,
  flush,
  receive,
  resume,
} from "../../src/actors/framework/driver.ts";
import { dial, dialerWakeAtMs } from "../../src/actors/link/dialer.ts";
import type { Turn } from "../../src/actors/turn.ts";
import { type Address, address } from "../../src/protocol/address.ts";
import type { Demand, Offer } from "../../src/protocol/demand.ts";
import type { Frame } from "../../src/protocol/frame.ts";
import { isEnding, type Program, type Update } from "../../src/protocol/slot.ts";
import { TASK_MS } from "./agent.ts";
import type { Member } from "./crowd.ts";
import type { Tally } from "./tally.ts";

const PROGRAM: Program = {
  user: "nobody",
  command: ["sleep", `${TASK_MS / 1000}`],
  env: {},
  graceMs: 10_000,
  onPreempt: "auto",
};

export class EmulatedFramework implements Member {
  readonly address: Address;
  readonly #driver: Driver;
  readonly #tally: Tally;
  /** By the id of the attempt. */
  readonly #launched = new Map<string, Demand>();
  #attempts = 0;

  constructor(name: string, tally: Tally) {
    this.address = address("framework", name, "emulated");
    this.#driver = createDriver({ name });
    this.#tally = tally;
    dial(this.#driver.dialer, 0);
  }

  get isActive(): boolean {
    return this.#driver.state === "active";
  }

  ask(turn: Turn, wanted: Demand): void {
    demand(turn, this.#driver, wanted);
  }

  hear(turn: Turn, from: Address, frame: Frame): void {
    receive(turn, this.#driver, from, frame, (event) => this.#handle(turn, event));
  }

  step(turn: Turn): number {
    checkLink(turn, this.#driver, (event) => this.#handle(turn, event));
    flush(turn, this.#driver);
    return dialerWakeAtMs(this.#driver.dialer, turn.timing);
  }

  #handle(turn: Turn, event: DriverEvent): void {
    switch (event.type) {
      case "promoted":
        return resume(this.#driver);
      case "offers":
        for (const offer of event.offers) this.#launch(offer);
        return;
      case "update":
        return this.#learn(turn, event.update);
      case "disconnected":
        this.#tally.disconnections += 1;
        return;
      case "connected":
      case "rescind":
      case "agent":
        return;
      default:
        throw new Error(`${this.address} was told ${JSON.stringify(event)}.`);
    }
  }

  #launch(offer: Offer): void {
    const wanted = this.#driver.demands.get(offer.demand)?.demand;
    if (wanted === undefined) return decline(this.#driver, offer.id, 0);
    const id = `${++this.#attempts}`;
    const slot = { id, offer: offer.id, resources: wanted.resources, task: { id } };
    setCount(this.#driver, wanted.id, 0);
    accept(this.#driver, [{ program: PROGRAM, slots: [slot] }]);
    this.#launched.set(id, wanted);
  }

  #learn(turn: Turn, update: Update): void {
    const wanted = this.#launched.get(update.task);
    if (wanted === undefined || !isEnding(update)) return;
    this.#launched.delete(update.task);
    if (update.state === "succeeded") this.#tally.succeeded += 1;
    else if (update.state === "dropped") this.ask(turn, wanted);
    else throw new Error(`${this.address} heard ${JSON.stringify(update)}.`);
  }
}
