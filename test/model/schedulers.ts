/** Small schedulers on the real skeleton. They keep no journal. */
import type { Actor } from "../../src/actors/actor.ts";
import { accept, demand, extend, setCount } from "../../src/actors/framework/actions.ts";
import type { DriverEvent } from "../../src/actors/framework/driver.ts";
import {
  createSkeleton,
  type Skeleton,
  schedulerActor,
} from "../../src/actors/framework/skeleton.ts";
import type { Turn } from "../../src/actors/turn.ts";
import { address } from "../../src/protocol/address.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { isEnding, type Program } from "../../src/protocol/slot.ts";
import { LINK, Violation } from "./scenario.ts";

const ONE_CPU = fromQuantities({ cpus: 1 });
const PROGRAM: Program = { user: "u", command: ["run"], env: {}, graceMs: 0, onPreempt: "requeue" };

function scheduler<Own extends object>(
  name: string,
  own: Own,
  event: (turn: Turn, state: Own & Skeleton, event: DriverEvent) => void,
): Actor<Own & Skeleton> {
  const hooks = { address: address("framework", name, "1"), timing: LINK, event };
  return schedulerActor({ ...own, ...createSkeleton({ name }) }, hooks);
}

/** Wants a CPU for ever, and answers no offer. */
export function hoarder(name: string) {
  return scheduler(name, {}, (turn, { driver }, { type }) => {
    if (type === "promoted")
      demand(turn, driver, { id: "all", role: name, resources: ONE_CPU, count: 1 });
  });
}

/**
 * Runs two tasks at once. With `gathers`, it does not leave that to the master: it keeps each CPU
 * that it is offered as an empty slot, until it has two.
 */
export function pair(gathers: boolean) {
  const own = { slots: [] as { id: string; agent: string }[], ended: 0, isDone: false };
  return (name: string) =>
    scheduler(name, structuredClone(own), (turn, state, event) => {
      const { driver, slots } = state;
      if (event.type === "promoted") {
        demand(turn, driver, {
          id: "two",
          role: name,
          resources: ONE_CPU,
          count: 2,
          gang: !gathers,
        });
      } else if (event.type === "update" && isEnding(event.update)) {
        state.isDone = ++state.ended === 2;
      } else if (event.type === "offers") {
        const taken = event.offers.map((offer) => {
          const id = `${name}-${slots.length}`;
          slots.push({ id, agent: offer.agentId });
          return { id, offer: offer.id, resources: ONE_CPU, task: gathers ? undefined : { id } };
        });
        setCount(driver, "two", 2 - slots.length);
        accept(driver, [{ program: PROGRAM, slots: taken }]);
        if (!gathers || slots.length < 2) return;
        for (const { id, agent } of slots) extend(driver, agent, id, [{ id }]);
      }
    });
}

/** Runs one task, and holds the driver to the truth: what was seen running is never dropped. */
export function single(command: string) {
  return (name: string) =>
    scheduler(name, { hasRun: false, isDone: false }, (turn, state, event) => {
      const { driver } = state;
      if (event.type === "promoted") {
        demand(turn, driver, { id: "one", role: name, resources: ONE_CPU, count: 1 });
      } else if (event.type === "offers") {
        const slot = {
          id: name,
          offer: event.offers[0].id,
          resources: ONE_CPU,
          task: { id: name },
        };
        setCount(driver, "one", 0);
        accept(driver, [{ program: { ...PROGRAM, command: [command] }, slots: [slot] }]);
      } else if (event.type === "update") {
        if (state.hasRun && event.update.state === "dropped")
          throw new Violation("one true outcome per task", `${name} ran, and is now dropped`);
        state.hasRun ||= event.update.state === "running";
        state.isDone = isEnding(event.update);
      }
    });
}
