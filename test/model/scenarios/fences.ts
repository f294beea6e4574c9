/** A process, a leader or a session has been replaced, and what it sent is still on its way. */
import { type Bug, broken } from "../broken.ts";
import {
  beat,
  copy,
  cutOff,
  exitAll,
  holdBack,
  pass,
  reconnect,
  restart,
  ring,
} from "../events.ts";
import { ENDLESS } from "../host.ts";
import { cancel, expecting, guarantee, submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo } from "../scenario.ts";
import { single } from "../schedulers.ts";

const CALM = { bounds: upTo(0), deepBounds: upTo(1) };
const TWO_MASTERS = { masters: 2, settings: { leaderSilenceMs: 1000 } };

/** The old leader knows nothing of the framework, and would have the agent kill its task. */
export const deposedLeader: Scenario = {
  name: "an agent restarts beside a deposed leader",
  ...TWO_MASTERS,
  schedulers: 0,
  frameworks: { single: single("run") },
  setUp: [cutOff("master-1"), ring("master-2")],
  requests: [reconnect("master-1")],
  crash: { "agent-1": "restarts" },
  bystanders: ["single"],
  shows: ["agent read a snapshot"],
  never: ["SIGTERM"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: upTo(2, { snapshots: 1, crashes: 1 }),
};

/** The agent calls both leaders, and hears the newer one's announcement first. */
export const oldWelcome: Scenario = {
  name: "a welcome from a deposed leader",
  ...TWO_MASTERS,
  schedulers: 0,
  frameworks: { single: single("run") },
  setUp: [
    holdBack("master-1", "agent-1", "welcome"),
    restart("agent-1"),
    cutOff("master-1"),
    holdBack("master-2", "agent-1", "welcome"),
    ring("master-2"),
  ],
  requests: [reconnect("master-1")],
  shows: ["started"],
  ...CALM,
};

export const oldAnnouncement: Scenario = {
  name: "an announcement from a deposed leader",
  ...TWO_MASTERS,
  schedulers: 0,
  frameworks: { single: single("run") },
  setUp: [
    holdBack("master-1", "agent-1", "announce"),
    restart("master-1"),
    cutOff("master-1"),
    ring("master-2"),
  ],
  requests: [reconnect("master-1")],
  shows: [],
  never: ["SIGTERM"],
  ...CALM,
};

/** The same process leads again, and numbers its sessions from the start. */
const LEADS_AGAIN = [ring("master-2"), ring("master-1")];

export const frameOfOldEpoch: Scenario = {
  name: "a demand from an earlier epoch",
  ...TWO_MASTERS,
  setUp: [copy("batch-1", "master-1", "data"), submit("ann"), exitAll(0), ...LEADS_AGAIN],
  requests: [submit("bob")],
  shows: [SUCCEEDED],
  ...CALM,
};

export const frameOfOldSession: Scenario = {
  name: "an order from an earlier session",
  setUp: [
    copy("master-1", "agent-1", "data"),
    submit("ann"),
    exitAll(0),
    restart("executor-1"),
    ring("agent-1"),
  ],
  requests: [submit("bob")],
  shows: [SUCCEEDED],
  ...CALM,
};

/** The leader would lend the busy CPU, and send the launch into a session that nobody has. */
export const oldRegistration: Scenario = {
  name: "a registration from an earlier epoch",
  ...TWO_MASTERS,
  setUp: [
    copy("agent-1", "master-2", "data"),
    ...LEADS_AGAIN,
    submit("ann", { command: [ENDLESS] }),
    submit("bob"),
  ],
  requests: [ring("master-2"), cancel("bob", 2), cancel("ann", 1)],
  bystanders: ["batch-1", "master-1"],
  shows: ["cancelled (cancelled)"],
  never: [NEVER_STARTED],
  ...CALM,
};

/** The master still has that session, and would skip what the agent says on it anew. */
export const earlierWelcome: Scenario = {
  name: "a welcome to an earlier call",
  setUp: [copy("master-1", "agent-1", "welcome"), restart("agent-1"), submit("ann")],
  requests: [restart("executor-1")],
  bystanders: ["batch-1"],
  mayLose: true,
  shows: ["lost (executor-lost)"],
  ...CALM,
};

export const replacedAgent: Scenario = {
  name: "a registration from an agent that has since restarted",
  setUp: [holdBack("agent-1", "master-1", "data"), restart("agent-1"), restart("agent-1")],
  requests: [submit("ann")],
  shows: [SUCCEEDED],
  never: [NEVER_STARTED],
  bounds: upTo(0),
  deepBounds: upTo(2),
};

/** Each restart is announced, so that nobody waits to find that a peer is dead. */
export const announcedRestarts: Scenario = {
  name: "a restart is announced",
  setUp: [submit("ann")],
  crash: { "agent-1": "restarts", "master-1": "restarts" },
  shows: [SUCCEEDED],
  never: ["a dead peer's silence"],
  bounds: { crashes: 1, total: 1 },
  deepBounds: { crashes: 2, total: 2 },
};

/** The third master must not take the first one's announcements for the second's. */
export const deposedAnnouncer: Scenario = {
  name: "a deposed leader announces itself while its successor is dead",
  ...TWO_MASTERS,
  masters: 3,
  agents: [],
  schedulers: 0,
  setUp: [
    cutOff("master-1"),
    ring("master-2"),
    cutOff("master-2"),
    reconnect("master-1"),
    pass("master-3", 600),
    beat("master-1"),
    pass("master-3", 600),
  ],
  requests: [expecting({ type: "status" }, ({ epoch }) => epoch, 3), reconnect("master-2")],
  shows: [],
  ...CALM,
};

/** The lost task's CPU is about to be free, so nothing else has to make way. */
export const returningSlot: Scenario = {
  name: "a lost agent returns with a slot that another role is owed",
  agents: [{ cpus: 2 }],
  settings: { agentSilenceMs: 1000, agentLostAfterMs: 2000 },
  setUp: [
    guarantee("bob", 1),
    submit("ann", { command: [ENDLESS], retries: 1, onPreempt: "requeue" }),
    pass("agent-1", 1000),
    ring("master-1"),
    ring("master-1"),
  ],
  requests: [submit("bob")],
  mayLose: true,
  shows: [SUCCEEDED],
  never: ["preempted (preempted)"],
  ...CALM,
};

/** The framework has given the task up, and will not kill it. */
export const lostTask: Scenario = {
  name: "a lost agent returns with a task that nobody wants",
  schedulers: 0,
  settings: { agentSilenceMs: 1000, agentLostAfterMs: 2000, leaderSilenceMs: 1000 },
  frameworks: { single: single(ENDLESS) },
  requests: [
    cutOff("agent-1"),
    ring("master-1"),
    ring("master-1"),
    restart("master-1"),
    reconnect("agent-1"),
  ],
  shows: ["SIGTERM"],
  ...CALM,
};

/** Its task was killed and forgotten meanwhile, so the agent would say that it never started. */
export const rebornFramework: Scenario = {
  name: "a framework returns after it was removed",
  schedulers: 0,
  frameworks: { single: single(ENDLESS) },
  requests: [cutOff("single"), { type: "removeFramework", id: "single" }, reconnect("single")],
  shows: ["SIGTERM"],
  ...CALM,
};

export const BUGS: readonly Bug[] = [
  {
    name: "an agent that takes any leader's welcome",
    scenario: oldWelcome,
    change: {
      actors: broken("agent", {
        input(input, { dialer }) {
          if (input.frame?.type === "welcome") dialer.epoch = 0;
          return input;
        },
      }),
    },
    breaks: "nobody goes back to an older leader",
    says: /master-1: welcome \(epoch 1\).*goes from epoch 2 to 1/s,
  },
  {
    name: "an agent that forgets its epoch at a restart",
    scenario: deposedLeader,
    change: {
      actors: broken("agent", {
        input: (input) =>
          input.type === "opened"
            ? {
                ...input,
                records: input.records.map((one) => (one.epoch ? { ...one, epoch: 0 } : one)),
              }
            : input,
      }),
    },
    breaks: "nothing happens without cause",
    says: /agent-1 is killed.*master-1: registered; teardown.*SIGTERM/s,
  },
  {
    name: "an agent whose snapshot leaves out its epoch",
    scenario: deposedLeader,
    change: {
      actors: broken("agent", {
        beforeSnapshot({ journal }) {
          journal.epoch = 0;
        },
      }),
    },
    breaks: "nothing happens without cause",
    says: /with a snapshot.*agent-1 is killed.*SIGTERM/s,
  },
];
