/** The settled cluster that a search starts from. */
import { act, reactions, trimmed } from "./actions.ts";
import { BATCH_DISK, type Model } from "./model.ts";
import { Move } from "./move.ts";
import { type Bounds, Violation } from "./scenario.ts";
import type { Budget, World } from "./world.ts";

/** Timers that may ring on one path with nothing else to do. Work that needs more is stuck. */
const MAX_WAITS = 12;
const MAX_SETTLING_MOVES = 10_000;

export function setUp(model: Model, bounds: Bounds): World {
  const { pool, services, machines, scenario } = model;
  let world: World = {
    lives: services.map(() => null),
    shells: services.map(() => pool.of({ starts: 0, groups: [], journal: null, writes: [] })),
    disks: Array(1 + Math.max(BATCH_DISK, ...services.map(({ disk = 0 }) => disk))).fill(
      pool.of({ term: 0, writer: null, snapshot: null, records: [] }),
    ),
    machines: machines.map(() => pool.of({ generation: null, isWatched: false })),
    letters: [],
    lease: pool.of({ revision: 0, holder: null }),
    answered: 0,
    isAsking: false,
    refused: 0,
    budget: pool.of(trimmed({ ...bounds, waits: MAX_WAITS } as Budget)),
    runs: pool.of({}),
    outcomes: pool.of({}),
    leaders: pool.of({}),
  };
  const start = (kinds: string[]): void => {
    for (const [service, { kind }] of services.entries()) {
      if (!kinds.includes(kind)) continue;
      const move = new Move(model, world);
      move.start(service);
      world = settle(model, move.finish());
    }
  };
  start(["master", "batch", "agent"]);
  for (const [at, { type }] of (scenario.setUp ?? []).entries()) {
    world = settle(model, act(model, world, { type: "ask" }));
    if (world.answered <= at)
      throw new Violation("all work can finish", `the set-up's ${type} got no answer`);
  }
  start(["framework"]);
  model.sights.clear();
  return world;
}

function settle(model: Model, world: World): World {
  for (let moves = 0; moves < MAX_SETTLING_MOVES; moves++) {
    const action = reactions(world).find((one) => !("letter" in one && one.letter.isLate));
    if (action === undefined) return world;
    world = act(model, world, action);
  }
  throw new Violation("no actor fails", "the set-up does not settle");
}
