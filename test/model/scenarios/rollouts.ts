/** Rollouts against failover, a second update, scaling and a drain; and the volumes of instances. */
import { storeVolumes } from "../../../src/frameworks/batch/state/volumes.ts";
import { storeJob } from "../../../src/frameworks/batch/stored/jobs.ts";
import { restoreTable } from "../../../src/frameworks/batch/stored/snapshot.ts";
import { type JobFile, parseJob } from "../../../src/job-file/job.ts";
import { type Bug, broken, ignoring } from "../broken.ts";
import { exitAll, running, setBroken, until } from "../events.ts";
import { exit, SERVER } from "../host.ts";
import { BATCH_DISK } from "../model.ts";
import { about, cancel, expecting, submit } from "../requests.ts";
import { type Scenario, type Scripted, Violation } from "../scenario.ts";
import { recordsOf, type World } from "../world.ts";

/** A version that exits at any moment, and always before a timer would ring. */
const DIES = "dies";
const CANCEL = cancel("ann", 1);
const CANCELLED = "cancelled (cancelled)";
const SHOW = { type: "showJob", ...about("ann", 1) } as const;

function web(count: number, version: string, update = {}, more = {}) {
  const command = version === DIES ? ["run", DIES] : [SERVER, version];
  return { command, service: true, count, update, ...more };
}

const app = (components): JobFile => ({ command: undefined, type: "transactional", components });
const update = (components) =>
  ({ type: "updateJob", ...about("ann", 1), spec: parseJob(app(components)) }) as const;

function serving(count: number, version: string, machine?: number): Scripted {
  const isWanted = (run) => run.command[1] === version && run.machine === (machine ?? run.machine);
  const says = `${count} of version ${version} run`;
  return until(says, (runs) => runs.length === count && runs.every(isWanted));
}

/** As soon as that instance runs that version, it exits. */
function fails(instance: string, version: string): Scripted {
  const find = (world: World) =>
    running(world).find((run) => run.of.includes(instance) && run.command[1] === version);
  const happen = (move): void => exit(move, find(move.world), 1);
  return { type: "event", says: `${instance} exits`, when: (world) => !!find(world), happen };
}

const tables = new WeakMap<object, ReturnType<typeof restoreTable>>();

function storedTable({ disks }: World) {
  const disk = disks[BATCH_DISK];
  const { snapshot, records } = disk.value;
  const stored = [snapshot?.value ?? null, recordsOf(records)] as const;
  try {
    if (!tables.has(disk)) tables.set(disk, restoreTable(...structuredClone(stored)));
  } catch (error) {
    throw new Violation("no actor fails", `a successor could not read the journal: ${error}`);
  }
  return tables.get(disk);
}

function rolloutIs(state: string): Scripted {
  const when = (world) => storedTable(world).jobs.get(1)?.application.rollout?.state === state;
  return { type: "event", says: `the rollout is ${state}`, when, happen() {} };
}

/** Whatever the scheduler knows of versions, instances and volumes, a successor would know too. */
function checkStored(world: World, model): void {
  const life = world.lives[model.serviceOf("batch-1")];
  const snapshot = life && model.lives.snapshot(life);
  if (!snapshot?.value) return;
  const spell = ({ jobs, volumes }): string => {
    const { application, components = [] } = jobs.has(1) ? storeJob(jobs.get(1)) : {};
    const facts = [application, components.map(({ replicas }) => replicas), storeVolumes(volumes)];
    const sorted = (value) => Object.fromEntries(Object.entries(value).sort());
    return JSON.stringify(facts, (_, value) =>
      value?.constructor === Object ? sorted(value) : value,
    );
  };
  const live = model.memo("rollout", snapshot, () =>
    spell(restoreTable(structuredClone(snapshot.value), [])),
  );
  const stored = model.memo("rollout", world.disks[BATCH_DISK], () => spell(storedTable(world)));
  if (live !== stored)
    throw new Violation(
      "what was answered stays true",
      `it knows ${live}, and has stored ${stored}`,
    );
}

/** From its start until the last request, which cancels it, one of the application's services always runs. */
function checkServing(world: World, model): void {
  checkStored(world, model);
  const isServer = ({ command }): boolean => command[0] === SERVER;
  const hasServed = Object.values(world.runs.value).some(isServer);
  const isCancelled = world.answered >= model.requests.length - 1;
  if (hasServed && !isCancelled && !running(world).some(isServer))
    throw new Violation("nothing happens without cause", "no good instance runs");
  const bad = Object.values(world.runs.value).filter(({ command }) => command[1] === DIES);
  if (new Set(bad.map((run) => run.of)).size > 1)
    throw new Violation("nothing happens without cause", "a bad version has reached two instances");
}

const ACROSS_A_RESTART = {
  settings: { frameworkSilenceMs: 1000 },
  crash: { "batch-1": "restarts" },
  bystanders: ["master-1"],
  check: checkServing,
  shows: [CANCELLED],
  bounds: { crashes: 1, total: 1 },
  deepBounds: { snapshots: 1, crashes: 1, total: 2 },
} as const;

/** A trial may end before the next request, which then meets a later stage of the rollout. */
const AT_ANY_STAGE = {
  bystanders: ["master-1", "agent-1"],
  timeOut: ["batch-1"],
  bounds: { timeouts: 1, total: 1 },
  deepBounds: { timeouts: 2, crashes: 1, total: 2 },
} as const;

export const failedUpdate: Scenario = {
  name: "an update fails across a scheduler's restart",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", app({ web: web(2, "1", { withdrawFor: "1s" }) }))],
  requests: [
    update({ web: web(2, DIES, { withdrawFor: "1s" }) }),
    rolloutIs("rolledBack"),
    serving(2, "1"),
    CANCEL,
  ],
};

export const secondUpdate: Scenario = {
  name: "a second update and a scaling cross an update",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 3 }],
  setUp: [submit("ann", app({ web: web(2, "1") }))],
  requests: [
    update({ web: web(2, "2") }),
    update({ web: web(2, "3") }),
    { type: "scaleJob", ...about("ann", 1), component: "web", count: 3 },
    rolloutIs("done"),
    serving(3, "3"),
    CANCEL,
  ],
  ...AT_ANY_STAGE,
};

const DRAIN = { type: "drainAgent", name: "agent-1" } as const;
const ON_FIRST = { prefer: { name: "agent-1" } };

export const drainAgainstUpdate: Scenario = {
  name: "a drain crosses an update",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }, { cpus: 2 }],
  setUp: [submit("ann", app({ web: web(2, "1", {}, ON_FIRST) }))],
  requests: [DRAIN, update({ web: web(2, "2", {}, ON_FIRST) }), serving(2, "2", 1), CANCEL],
  ...AT_ANY_STAGE,
};

export const drainAcrossRestarts: Scenario = {
  name: "a drain moves services across a master's or a scheduler's restart",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }, { cpus: 2 }],
  setUp: [submit("ann", app({ web: web(2, "1", {}, ON_FIRST) }))],
  requests: [DRAIN, serving(2, "1", 1), CANCEL],
  crash: { "batch-1": "restarts", "master-1": "restarts" },
  bystanders: ["master-1", "agent-1", "agent-2"],
};

export const drainWithNoRoom: Scenario = {
  name: "a drain with no room elsewhere is called off",
  ...ACROSS_A_RESTART,
  setUp: [submit("ann", app({ web: web(1, "1") }))],
  requests: [DRAIN, { type: "resumeAgent", name: "agent-1" }, CANCEL],
};

/** The second successor exits, and so does the old version that takes its place, but only once. */
export const stuckRollback: Scenario = {
  name: "a rollback is stuck for a while",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", app({ web: web(2, "1") }))],
  requests: [
    update({ web: web(2, "2") }),
    fails("web[1]", "2"),
    fails("web[1]", "1"),
    rolloutIs("stuck"),
    rolloutIs("rolledBack"),
    CANCEL,
  ],
  bystanders: ["master-1", "agent-1"],
  bounds: { total: 0 },
  deepBounds: { crashes: 1, total: 1 },
};

const SURGE = { surge: true };

export const surge: Scenario = {
  name: "a lone instance surges to a bad version and a good one, across a scheduler's restart",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", app({ web: web(1, "1", SURGE) }))],
  requests: [
    update({ web: web(1, DIES, SURGE) }),
    rolloutIs("rolledBack"),
    update({ web: web(1, "2", SURGE) }),
    rolloutIs("done"),
    serving(1, "2"),
    CANCEL,
  ],
  mayOverlap: true,
  bystanders: ["master-1", "agent-1"],
};

export const rollbackAndRestart: Scenario = {
  name: "a rollback and a restart across a scheduler's restart",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", app({ web: web(2, "1") })), update({ web: web(2, "2") })],
  requests: [
    { type: "rollBackJob", ...about("ann", 1), key: "back" },
    rolloutIs("done"),
    { type: "restartJob", ...about("ann", 1), key: "again", indices: [1] },
    rolloutIs("done"),
    expecting(SHOW, ({ version, rollout }) => [version, rollout.number], [1, 3]),
    serving(2, "1"),
    CANCEL,
  ],
  bystanders: ["master-1", "agent-1"],
};

const migration = (version: string) => ({ command: ["migrate", version], retries: 1 });
const queued = (version: string) => ({ command: ["report", version], after: ["migration"] });

/** The update reaches one component that has ended, and one that has never started. */
export const failedMigration: Scenario = {
  name: "a rollback runs no migration again",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 3 }],
  setUp: [
    submit("ann", app({ web: web(1, "1"), migration: migration("1"), report: queued("1") })),
    update({ web: web(1, "1"), migration: migration("1"), report: queued("2") }),
  ],
  requests: [
    exitAll(0, "migrate"),
    rolloutIs("done"),
    update({ web: web(1, "1"), migration: migration("2"), report: queued("2") }),
    exitAll(1, "migrate"),
    { type: "rollBackJob", ...about("ann", 1), key: "back" },
    rolloutIs("done"),
    CANCEL,
  ],
  check(world, model) {
    checkServing(world, model);
    const first = Object.values(world.runs.value).filter(
      ({ command }) => `${command}` === "migrate,1",
    );
    if (first.length > 1) throw new Violation("nothing happens without cause", "it migrates again");
  },
  bystanders: ["master-1", "agent-1"],
  bounds: { total: 0 },
  deepBounds: { crashes: 1, total: 1 },
};

const migratedWeb = (version: string) => ({
  migration: { command: [version === "1" ? "migrate" : SERVER, version], update: { stableFor: 0 } },
  web: web(1, version, {}, { after: ["migration"] }),
});

export const lateMigrationFailure: Scenario = {
  name: "an update fails for a migration that had passed its trial",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", app(migratedWeb("1"))), exitAll(0, "migrate"), update(migratedWeb("2"))],
  requests: [fails("migration[0]", "2"), rolloutIs("rolledBack"), serving(1, "1"), CANCEL],
};

const VOLUMES = { type: "listVolumes", user: "ann" } as const;
const hasEnded: Scripted = {
  type: "event",
  says: "the job has ended",
  when: (world) => storedTable(world).finished.has(1),
  happen() {},
};

export const volume: Scenario = {
  name: "a volume is made and removed across a scheduler's restart",
  ...ACROSS_A_RESTART,
  requests: [
    submit("ann", app({ web: web(1, "1", {}, { volumes: ["data"] }) })),
    serving(1, "1"),
    CANCEL,
    hasEnded,
    expecting(VOLUMES, ([one]) => one?.folders, [{ index: 0, agent: "agent-1" }]),
    { type: "forgetVolume", user: "ann", name: "data" },
    expecting(VOLUMES, ({ length }) => length, 0),
  ],
  check: checkStored,
};

export const volumeOnBrokenAgent: Scenario = {
  name: "a volume's first agent cannot start its instance",
  ...ACROSS_A_RESTART,
  agents: [{ cpus: 1 }, { cpus: 1 }],
  setUp: [setBroken(0, true)],
  requests: [
    submit("ann", app({ web: web(1, "1", {}, { volumes: ["data"], ...ON_FIRST }) })),
    serving(1, "1", 1),
    expecting(VOLUMES, ([one]) => one?.folders, [{ index: 0, agent: "agent-2" }]),
    setBroken(0, false),
    CANCEL,
  ],
  check: checkStored,
  bystanders: ["agent-1", "agent-2"],
  bounds: { total: 0 },
  deepBounds: { crashes: 1, total: 1 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler that trusts a new version as soon as it runs",
    scenario: failedUpdate,
    change: {
      actors: broken("batch", {
        input(input) {
          const spec = input.type === "frame" && input.frame.request?.spec;
          if (!spec || input.frame.request.type !== "updateJob") return input;
          const hasty = structuredClone(input);
          for (const one of hasty.frame.request.spec.components)
            one.update = { stableForMs: 0, withdrawForMs: 0 };
          return hasty;
        },
      }),
    },
    breaks: "nothing happens without cause",
    says: /no good instance runs/,
  },
  {
    name: "a scheduler that takes no notice of a drain",
    scenario: drainAcrossRestarts,
    change: { actors: broken("batch", ignoring("draining")) },
    bounds: { total: 0 },
    breaks: "all work can finish",
    says: /drainAgent/,
  },
];
