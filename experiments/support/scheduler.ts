/** Makes an actor of a scheduler that has no journal and no standby. */
import type { Actor } from "../../src/actors/actor.ts";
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
import { startTurn, type Turn } from "../../src/actors/turn.ts";
import { address, EVERYONE } from "../../src/protocol/address.ts";
import { SILENT_LINK } from "../../src/simulator/replay/schedule.ts";
import type { Program } from "../../src/simulator/shell.ts";

export type Scheduler = (turn: Turn, driver: Driver, event: DriverEvent) => void;

/** For `IdealCluster.start`. The scheduler states its demands when it is `promoted`. */
export function frameworkOf(name: string, scheduler: Scheduler): Program {
  const create = (instance: string): Actor<Driver> => ({
    address: address("framework", name, instance),
    state: createDriver({ name }),
    step(driver, inputs, time) {
      const turn = startTurn(time, SILENT_LINK);
      const handle = (event: DriverEvent): void => {
        if (event.type === "refused" || event.type === "problem") throw new Error(event.message);
        if (event.type === "promoted") resume(driver);
        scheduler(turn, driver, event);
      };
      for (const input of inputs) {
        if (input.type === "frame") receive(turn, driver, input.from, input.frame, handle);
        if (input.type !== "start") continue;
        turn.effects.push({ type: "listen", groups: [EVERYONE] });
        dial(driver.dialer, turn.nowMs);
      }
      checkLink(turn, driver, handle);
      flush(turn, driver);
      return turn.effects;
    },
    wakeAtMs: (driver) => dialerWakeAtMs(driver.dialer, SILENT_LINK),
    snapshot: () => null,
  });
  return { name, create };
}
