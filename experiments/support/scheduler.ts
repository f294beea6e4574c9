/** Makes an actor of a scheduler that has no journal and no standby. */
import type { Driver, DriverEvent } from "../../src/actors/framework/driver.ts";
import { createSkeleton, schedulerActor } from "../../src/actors/framework/skeleton.ts";
import type { Turn } from "../../src/actors/turn.ts";
import { address } from "../../src/protocol/address.ts";
import { SILENT_LINK } from "../../src/simulator/replay/schedule.ts";
import type { Program } from "../../src/simulator/shell.ts";

export type Scheduler = (turn: Turn, driver: Driver, event: DriverEvent) => void;

/** For `IdealCluster.start`. The scheduler states its demands when it is `promoted`. */
export function frameworkOf(name: string, scheduler: Scheduler): Program {
  const create = (instance: string) =>
    schedulerActor(createSkeleton({ name }), {
      address: address("framework", name, instance),
      timing: SILENT_LINK,
      event(turn, { driver }, event) {
        if (event.type === "refused" || event.type === "problem") throw new Error(event.message);
        scheduler(turn, driver, event);
      },
    });
  return { name, create };
}
