import { createExecutor } from "../../src/actors/executor/executor.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { simulatedCluster } from "../../src/simulator/cluster.ts";
import { seed } from "../support/wait.ts";

const SEED = seed();

/** For `actors`: executors that cannot reach each other, and so never freeze their tasks. */
export const WITHOUT_PEERS = {
  executor: (config) => createExecutor({ ...config, peer: undefined }),
};

/** The processes on an agent's machine. */
export const machineOf = (agent: string) => [agent, `${agent}/executor`];

/** A simulated cluster with an agent for each number of CPUs, or each description, in `agents`. */
export function cluster(agents, options = {}) {
  const described = agents.map((agent) =>
    typeof agent === "number" ? { resources: { cpus: agent, mem: 8192 } } : agent,
  );
  const world = simulatedCluster({ seed: SEED, agents: described, ...options });
  const explain = ({ reasons, demands }) => {
    const parts = world.request({
      type: "explain",
      framework: "batch",
      demands: demands.map(({ demand }) => demand),
    });
    const all = [...reasons, ...parts.flatMap((part) => part.reasons)];
    return {
      ...parts[0],
      codes: all.map(({ code }) => code),
      text: all.map(({ message }) => message).join("\n"),
    };
  };
  return Object.assign(world, {
    sleep: (seconds, job = {}, user = undefined) =>
      world.submit({ command: ["sleep", `${seconds}`], ...job }, user),
    counts: (job) => world.job(job).counts,
    runsOf: (job) => world.runs.filter(({ process }) => process.sharedEnv.ALLOT_JOB_ID === job),
    change: (type, job, more = {}) => world.request({ type, user: "user", job, ...more }),
    why: (job) => explain(world.request({ type: "whyJob", user: "user", job })),
    plan: (job, user = "user") =>
      explain(
        world.request({ type: "planJob", user, spec: parseJob({ command: ["true"], ...job }) }),
      ),
    setRole(name, { guarantee, limit, ...rest }) {
      const change = {
        ...rest,
        guarantee: guarantee && fromQuantities(guarantee),
        limit: limit && fromQuantities(limit),
      };
      return world.request({ type: "setRole", name, change });
    },
    agents: () => world.request({ type: "listAgents", limit: 100 }),
  });
}
