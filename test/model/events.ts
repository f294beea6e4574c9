/** What a script makes happen. These cost no fault, so a set-up can bring about a rare state. */
import type { Frame } from "../../src/protocol/frame.ts";
import { change, exit } from "./host.ts";
import type { Move } from "./move.ts";
import type { Scripted } from "./scenario.ts";
import type { Run, World } from "./world.ts";

function to(name: string, what: string, happen: (move: Move, service: number) => void): Scripted {
  return {
    type: "event",
    says: `${name} ${what}`,
    happen: (move) => happen(move, move.model.serviceOf(name)),
  };
}

export function ring(name: string): Scripted {
  return to(name, "has its next timer ring", (move, service) =>
    move.apply(service, move.model.lives.timeOut(move.world.lives[service])),
  );
}

export function restart(name: string): Scripted {
  return to(name, "is killed, and restarts", (move, service) => {
    if (move.world.lives[service] !== null) move.kill(service);
    if (move.model.services[service].kind !== "executor") move.start(service);
  });
}

/** Every frame from it or to it is lost, until `reconnect`. */
export function cutOff(name: string): Scripted {
  return to(name, "is cut off", (move, service) => move.changeShell(service, { isCutOff: true }));
}

export function reconnect(name: string): Scripted {
  return to(name, "is reconnected", (move, service) =>
    move.changeShell(service, { isCutOff: undefined }),
  );
}

/** No frame passes between the two sides, until `rejoin`. */
export function separate(side: readonly string[], other: readonly string[]): Scripted {
  const cut = (move: Move, from: readonly string[], to: readonly string[]): void => {
    const outOfReach = to.map((name) => move.model.serviceOf(name));
    for (const name of from) move.changeShell(move.model.serviceOf(name), { outOfReach });
  };
  const happen = (move: Move): void => {
    cut(move, side, other);
    cut(move, other, side);
  };
  return { type: "event", says: `${side.join(", ")} cannot reach ${other.join(", ")}`, happen };
}

export const rejoin: Scripted = {
  type: "event",
  says: "all can reach each other again",
  happen(move) {
    for (const at of move.world.shells.keys()) move.changeShell(at, { outOfReach: undefined });
  },
};

export function setBroken(machine: number, isBroken: boolean): Scripted {
  return {
    type: "event",
    says: `the machine of agent-${machine + 1} ${isBroken ? "breaks" : "is mended"}`,
    happen: (move) => change(move, machine, { isBroken: isBroken || undefined }),
  };
}

export function beat(name: string): Scripted {
  return to(name, "beats, and resends what is unanswered", (move, service) => move.resend(service));
}

/** All that run, or those with that command. */
export function exitAll(exitCode: number, command?: string): Scripted {
  const happen = (move: Move): void => {
    for (const run of running(move.world))
      if (command === undefined || run.command[0] === command) exit(move, run, exitCode);
  };
  return { type: "event", says: `tasks exit with ${exitCode}`, happen };
}

/** Its clock goes on, and the timers that fall due ring. */
export function pass(name: string, ms: number): Scripted {
  return to(name, `has ${ms} ms pass`, (move, service) =>
    move.apply(service, move.model.lives.pass(move.world.lives[service], ms)),
  );
}

/** The next frame of that type from one to the other arrives at any time in the search. */
export function holdBack(from: string, receiver: string, type: Frame["type"]): Scripted {
  return tap(from, receiver, type, false);
}

/** The same for a copy, while the frame itself arrives as usual. */
export function copy(from: string, receiver: string, type: Frame["type"]): Scripted {
  return tap(from, receiver, type, true);
}

function tap(from: string, receiver: string, type: Frame["type"], isCopy: boolean): Scripted {
  return to(from, `will have a ${type} to ${receiver} come late`, (move, service) =>
    move.changeShell(service, { tap: { to: move.model.serviceOf(receiver), type, isCopy } }),
  );
}

/** The script goes on only once the tasks that run are as wanted, so they must become so. */
export function until(says: string, areAsWanted: (running: Run[]) => boolean): Scripted {
  return { type: "event", says, when: (world) => areAsWanted(running(world)), happen() {} };
}

/** Those that have not been told to stop. */
export function running({ runs }: World): Run[] {
  return Object.values(runs.value).filter(({ state, signal }) => state === "running" && !signal);
}
