/** After two jobs on one agent, the third is stored with its attempt, and proposed to the master. */
import { deserialize } from "node:v8";
import { type Bug, broken, rewriting } from "../broken.ts";
import { exitAll } from "../events.ts";
import { ENDLESS } from "../host.ts";
import { cancel, expecting, submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo, Violation } from "../scenario.ts";

const MISSED = "dropped (not-offered)";
const job = (key: string, file = {}) => ({ ...submit("ann", file), key });
const TWO_JOBS = [job("first"), exitAll(0), job("second"), exitAll(0)];
const awaited = { ...job("third"), waitMs: 60_000 };

export const proposalAcrossFailover: Scenario = {
  name: "a proposal across a scheduler's restart",
  settings: { frameworkSilenceMs: 1000 },
  setUp: TWO_JOBS,
  requests: [expecting(awaited, (result) => result.job.state, "succeeded")],
  crash: { "batch-1": "restarts" },
  slow: { writes: ["batch-1"] },
  shows: [SUCCEEDED, NEVER_STARTED],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 1 }),
};

export const proposalAgainstRestart: Scenario = {
  name: "a proposal for an agent that restarts",
  setUp: TWO_JOBS,
  requests: [job("third")],
  crash: { "agent-1": "restarts", "master-1": "restarts" },
  shows: [SUCCEEDED, NEVER_STARTED],
  bounds: { crashes: 1, drops: 1, total: 1 },
  deepBounds: upTo(2, { crashes: 1 }),
};

/** A resend brings the proposal and the kill in one frame. */
export const cancelledProposal: Scenario = {
  name: "a cancel that overtakes a proposal's pass",
  setUp: TWO_JOBS,
  requests: [job("third", { command: [ENDLESS] }), cancel("ann", 3)],
  shows: ["cancelled (cancelled)", MISSED],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

export const missedProposal: Scenario = {
  name: "a proposal for an agent that is drained",
  setUp: [...TWO_JOBS, { type: "drainAgent", name: "agent-1" }],
  requests: [job("third"), cancel("ann", 3)],
  check({ lives, answered }, model) {
    if (answered < model.requests.length) return;
    const [{ lead }, { driver }] = ["master-1", "batch-1"].map((name) =>
      deserialize(lives[model.serviceOf(name)].state),
    );
    const isSettled = driver.attempts.size + driver.demands.size === 0;
    const isHeard = driver.dialer.channel?.outbox.length === 0;
    if (isSettled && isHeard && lead?.allocator.demands.get("batch")?.size > 0)
      throw new Violation("nothing is held once all is quiet", "master-1 holds a demand");
  },
  shows: [MISSED],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

export const proposalOnFullDisk: Scenario = {
  name: "a proposal of a scheduler whose disk is full",
  setUp: TWO_JOBS,
  requests: [awaited],
  fill: ["batch-1"],
  slow: { writes: ["batch-1"] },
  bystanders: ["agent-1"],
  check({ refused, runs }) {
    if (refused > 0 && Object.keys(runs.value).length > 2)
      throw new Violation("what was answered stays true", "the job was refused, and has run");
  },
  shows: [SUCCEEDED, NEVER_STARTED, "refused (full)"],
  bounds: { fullDisks: 1, drops: 1, total: 2 },
  deepBounds: upTo(3, { fullDisks: 2 }),
};

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler whose proposal waits out a full disk",
    scenario: proposalOnFullDisk,
    change: {
      actors: broken("batch", {
        effect: (one) =>
          one.type === "send" && one.frame.type === "data" ? { ...one, revocable: undefined } : one,
      }),
    },
    breaks: "what was answered stays true",
    says: /the job was refused, and has run/,
  },
  {
    name: "a master that passes on a kill before the proposal that it is for",
    scenario: cancelledProposal,
    change: {
      actors: broken("master", {
        input(input) {
          if (input.type !== "frame" || input.frame.type !== "data") return input;
          const isLast = ({ type }): number => Number(type === "propose");
          const messages = input.frame.messages.toSorted((a, b) => isLast(a) - isLast(b));
          return { ...input, frame: { ...input.frame, messages } };
        },
      }),
    },
    breaks: "all work can finish",
    says: /job 3 has not ended/,
  },
  {
    name: "a scheduler that leaves the demand of a missed proposal standing",
    scenario: missedProposal,
    change: {
      actors: broken(
        "batch",
        rewriting("missed", (missed) => ({ ...missed, demand: "another" })),
      ),
    },
    breaks: "nothing is held once all is quiet",
    says: /master-1 holds/,
  },
];
