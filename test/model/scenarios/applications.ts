/** Applications come to what their users want, whatever fails meanwhile. */
import { instancesOf } from "../../../src/frameworks/batch/state/job.ts";
import { restoreTable } from "../../../src/frameworks/batch/stored/snapshot.ts";
import { type JobFile, parseJob } from "../../../src/job-file/job.ts";
import { APPS_ID, address } from "../../../src/protocol/address.ts";
import { type Bug, broken, withRecords } from "../broken.ts";
import {
  beat,
  cutOff,
  exitAll,
  pass,
  reconnect,
  restart,
  ring,
  running,
  until,
} from "../events.ts";
import { SERVER } from "../host.ts";
import { BATCH_DISK } from "../model.ts";
import { about, cancel, expecting, steady, submit } from "../requests.ts";
import { type Handed, type Scenario, SUCCEEDED, TWO_AGENTS, upTo, Violation } from "../scenario.ts";
import { recordsOf } from "../world.ts";

function shop(count: number, version = "1", more = {}): JobFile {
  const web = { command: [SERVER, version], service: true, count, ...more };
  return { command: undefined, type: "transactional", components: { web } };
}

function serving(count: number, version = "1") {
  return until(
    `${count} of version ${version} run`,
    (runs) => runs.length === count && runs.every(({ command }) => command[1] === version),
  );
}

/** After a crash, the script waits here until a successor is active. */
const SHOW = { type: "showJob", ...about("ann", 1) } as const;
const CANCEL = cancel("ann", 1);
const CANCELLED = "cancelled (cancelled)";

const SCHEDULER_RESTARTS = {
  settings: { frameworkSilenceMs: 1000 },
  crash: { "batch-1": "restarts" },
} as const;

export const applicationStart: Scenario = {
  name: "an application starts across a scheduler's restart",
  ...SCHEDULER_RESTARTS,
  requests: [submit("ann", shop(1)), serving(1), CANCEL],
  slow: { writes: ["batch-1"] },
  shows: [CANCELLED, "dropped (never-started)"],
  bounds: { crashes: 1, total: 1 },
  deepBounds: upTo(1, { crashes: 1 }),
};

export const instanceRestart: Scenario = {
  name: "an instance fails across a master's restart",
  setUp: [submit("ann", shop(1))],
  requests: [exitAll(1), serving(1), CANCEL],
  crash: { "master-1": "restarts" },
  bystanders: ["batch-1"],
  shows: ["failed (exit)", CANCELLED, "elected"],
  bounds: { crashes: 1, total: 1 },
  deepBounds: upTo(1, { crashes: 1 }),
};

const scale = (count: number) =>
  ({ type: "scaleJob", ...about("ann", 1), component: "web", count }) as const;

export const scaling: Scenario = {
  name: "an application is scaled across a scheduler's restart",
  ...SCHEDULER_RESTARTS,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", shop(1))],
  requests: [scale(2), SHOW, serving(2), scale(1), SHOW, serving(1), CANCEL],
  bystanders: ["master-1"],
  shows: [CANCELLED, "batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

export const rollingUpdate: Scenario = {
  name: "an application is updated across a scheduler's restart",
  ...SCHEDULER_RESTARTS,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", shop(2))],
  requests: [
    { type: "updateJob", ...about("ann", 1), spec: parseJob(shop(2, "2")) },
    SHOW,
    serving(2, "2"),
    CANCEL,
  ],
  bystanders: ["master-1"],
  check(world) {
    const isUpdating = world.answered === 2 || world.answered === 3;
    if (isUpdating && running(world).length === 0)
      throw new Violation("nothing happens without cause", "the update has stopped every instance");
  },
  shows: [CANCELLED],
  bounds: { crashes: 1, total: 1 },
  deepBounds: { snapshots: 1, crashes: 1, total: 2 },
};

function migrated(version: string): JobFile {
  const { components, ...job } = shop(1);
  return { ...job, components: { ...components, migration: { command: ["run", version] } } };
}

/** A snapshot is taken of the live table, and later records are replayed on it, so both must agree. */
function checkVersions({ lives, disks }, model): void {
  const [disk, life] = [disks[BATCH_DISK], lives[model.serviceOf("batch-1")]];
  const versions = (snapshot, records): string => {
    const job = restoreTable(...structuredClone([snapshot?.value ?? null, records])).jobs.get(1);
    return `${job ? instancesOf(job).map(({ version }) => version) : []}`;
  };
  const snapshot = life && model.lives.snapshot(life);
  if (!snapshot?.value) return;
  const live = model.memo("versions", snapshot, () => versions(snapshot, []));
  const stored = model.memo("versions", disk, () =>
    versions(disk.value.snapshot, recordsOf(disk.value.records)),
  );
  if (live !== stored)
    throw new Violation(
      "what was answered stays true",
      `it runs versions ${live}, and has stored ${stored}`,
    );
}

/** The migration had succeeded, and runs again. The server is left as it is. */
export const partialUpdate: Scenario = {
  name: "an application is updated in one component",
  ...SCHEDULER_RESTARTS,
  agents: [{ cpus: 2 }],
  setUp: [submit("ann", migrated("1")), exitAll(0, "run")],
  requests: [
    { type: "updateJob", ...about("ann", 1), spec: parseJob(migrated("2")) },
    restart("batch-1"),
    ring("master-1"),
    until("only the server runs", (runs) => runs.length === 1),
    steady(SHOW, ({ counts }) => counts),
    CANCEL,
  ],
  bystanders: ["master-1"],
  check(world, model) {
    checkVersions(world, model);
    if (
      Object.values(world.runs.value).some(({ command, signal }) => signal && command[0] !== SERVER)
    )
      throw new Violation("nothing happens without cause", "the migration is stopped");
  },
  shows: [SUCCEEDED, CANCELLED],
  bounds: { total: 0 },
  deepBounds: { crashes: 1, total: 1 },
};

/** No agent can tell the successor that the instance has started. */
export const unreadyInstance: Scenario = {
  name: "an application is not yet ready, and its agent is silent",
  ...SCHEDULER_RESTARTS,
  setUp: [submit("ann", shop(1, "1", { ready: { command: ["false"] } })), cutOff("agent-1")],
  requests: [
    steady(SHOW, ({ state, startedAt }) => [state, startedAt]),
    reconnect("agent-1"),
    CANCEL,
  ],
  bystanders: ["master-1"],
  shows: [CANCELLED],
  bounds: { crashes: 1, total: 1 },
  deepBounds: { snapshots: 1, crashes: 1, total: 2 },
};

/** Too short for the second agent to count as silent. After the third, the first is lost. */
const A_WHILE = [pass("master-1", 1500), beat("agent-2")];

export const instanceOnLostAgent: Scenario = {
  name: "an application loses an agent",
  ...SCHEDULER_RESTARTS,
  agents: TWO_AGENTS,
  settings: { frameworkSilenceMs: 1000, agentSilenceMs: 2000, agentLostAfterMs: 4000 },
  setUp: [submit("ann", shop(1)), cutOff("agent-1"), ...A_WHILE, ...A_WHILE],
  requests: [
    pass("master-1", 1500),
    until("it runs on the other agent", (runs) => runs.some(({ machine }) => machine === 1)),
    reconnect("agent-1"),
    serving(1),
    CANCEL,
  ],
  bystanders: ["master-1"],
  mayLose: true,
  shows: ["lost (agent-lost)", CANCELLED],
  bounds: { crashes: 1, total: 1 },
  deepBounds: { snapshots: 1, crashes: 1, total: 2 },
};

/** The old scheduler calls as `apps` too, and would kill the task that it does not know. */
export const deposedSupervisor: Scenario = {
  name: "a replaced scheduler returns to an application",
  schedulers: 2,
  settings: { frameworkSilenceMs: 1000 },
  setUp: [
    submit("ann", { type: "big-data" }),
    exitAll(0),
    cutOff("batch-1"),
    ring("master-1"),
    submit("bob", { type: "big-data" }),
    cutOff("batch-2"),
  ],
  requests: [reconnect("batch-1"), reconnect("batch-2")],
  bystanders: ["batch-2", "agent-1"],
  shows: [SUCCEEDED, "batch fenced"],
  never: ["SIGTERM"],
  bounds: upTo(0),
  deepBounds: upTo(1),
};

function traffic(bytes: number): Handed {
  const ends = { local: "agent-1:80", remote: "elsewhere:1", isInbound: true };
  const counters = { bytesSent: bytes, bytesReceived: 0, segmentsSent: 1, segmentsReceived: 1 };
  const result = [{ task: "1.2", connections: [{ ...ends, ...counters }] }];
  const frame = { type: "reply", id: "1", answer: { result } };
  const [from, to] = [address("monitor", "agent-1", "1"), address("framework", APPS_ID, "1-1")];
  return { type: "hand", to: "batch-1", input: { type: "frame", from, to, frame } };
}

export const inference: Scenario = {
  name: "what is inferred of an application across a scheduler's restart",
  ...SCHEDULER_RESTARTS,
  setUp: [
    submit("ann", { ...shop(1), type: "auto" }),
    traffic(0),
    ring("batch-1"),
    traffic(2 ** 30),
    ring("batch-1"),
  ],
  requests: [expecting(SHOW, (job) => job.inferred.type, "big-data"), CANCEL],
  bystanders: ["master-1"],
  shows: [CANCELLED, "batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler that forgets its instances' attempts at a restart",
    scenario: applicationStart,
    change: {
      actors: broken(
        "batch",
        withRecords((all) => all.filter(({ instance }) => !instance?.attempt)),
      ),
    },
    breaks: "nothing is held once all is quiet",
    says: /batch-1 is killed.*batch-1 holds attempt 1.2/s,
  },
  {
    name: "a scheduler that updates all instances at once",
    scenario: rollingUpdate,
    change: {
      actors: broken("batch", {
        before({ scheduler }) {
          const job = scheduler?.table.jobs.get(1);
          if (job === undefined) return;
          const [web] = job.components;
          // It neither keeps one ready, as it does for a service, nor waits for a trial.
          web.spec = { ...web.spec, service: false };
          for (const instance of web.replicas.instances.filter(({ isOnTrial }) => isOnTrial))
            Object.assign(instance, { isOnTrial: false, version: web.replicas.version });
          scheduler.table.touched.set(1, job);
        },
      }),
    },
    breaks: "nothing happens without cause",
    says: /the update has stopped every instance/,
  },
  {
    name: "a scheduler whose snapshot has the count from before a scaling",
    scenario: scaling,
    change: {
      actors: broken("batch", {
        beforeSnapshot({ scheduler }) {
          for (const { replicas } of scheduler.table.jobs.get(1)?.components ?? [])
            replicas.wanted = 1;
        },
      }),
    },
    breaks: "all work can finish",
    says: /with a snapshot.*batch-1 is killed.*a request has no answer/s,
  },
];
