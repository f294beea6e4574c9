import { planPlacements } from "../../src/frameworks/batch/applications/placement.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { cluster } from "../actors/support.ts";

/** `serve [READY_SECONDS]` runs for ever, and `crash SECONDS` fails after that long, unready. */
function conduct(process) {
  const [program, seconds = "0"] = process.command;
  const ms = Number(seconds) * 1000;
  if (program === "serve") return { runMs: Infinity, readyMs: ms, termMs: 100 };
  if (program !== "crash") return conductOfCommand(process);
  return { runMs: ms, readyMs: Infinity, exit: { reason: "exit", exitCode: 3 } };
}

export function service(more = {}) {
  return { command: ["serve", "1"], service: true, ports: ["p"], ready: { tcp: "p" }, ...more };
}

export function shop(changes = {}) {
  const components = {
    web: service({ calls: ["app"], ports: { p: 8080 }, ...changes.web }),
    app: service({ calls: ["db"], count: 2, ...changes.app }),
    db: service(changes.db),
  };
  return { name: "shop", type: "transactional", components };
}

/** A simulated cluster whose tasks can be services. */
export function appsCluster(agents, options = {}) {
  const world = cluster(agents, { conduct, ...options });
  /** What each task's file of addresses would hold. */
  const files = new Map();
  for (const machine of world.machines.keys()) {
    const executor = world.process(`${machine}/executor`).actor;
    const { step } = executor;
    executor.step = (...args) => {
      const effects = step(...args);
      for (const effect of effects) {
        if (effect.type === "spawn") files.set(effect.process.task, effect.process.addresses);
        if (effect.type === "readdress") files.set(effect.task, effect.addresses);
      }
      return effects;
    };
  }
  const explain = ({ reasons, demands, layout }) => {
    const asked = demands.map(({ demand }) => demand);
    const [part] = world.request({ type: "explain", framework: "apps", demands: asked });
    const planned = layout && planPlacements(layout, part.choices ?? []);
    const all = [...reasons, ...(part?.reasons ?? []), ...(planned?.reasons ?? [])];
    const text = all.map(({ code, message }) => `${code}: ${message}`).join("\n");
    return { text, placements: planned?.placements, impossible: part?.impossible };
  };
  const runsOf = (component) =>
    world.runs.filter(({ process }) => process.env.ALLOT_COMPONENT === component);
  const until = (condition, limitMs = 60_000) => {
    for (const endMs = world.nowMs + limitMs; !condition(); world.runFor(200)) {
      if (world.nowMs > endMs) throw new Error(`still not ${condition} (seed ${world.seed})`);
    }
  };
  return Object.assign(world, {
    until,
    runsOf,
    live: (component) => runsOf(component).filter(({ goneAtMs }) => goneAtMs === null),
    fileOf: (run) => files.get(run.process.task),
    /** Runs until the job has this many tasks, all of them ready. */
    up(job, count, limitMs = undefined) {
      until(() => {
        const tasks = world.tasks(job);
        const isReady = ({ state, reason }) => state === "running" && reason === null;
        return tasks.length === count && tasks.every(isReady);
      }, limitMs);
      return job;
    },
    /** How many tasks each agent has, most first. */
    spread: (job) =>
      Object.values(
        world.tasks(job).reduce((sum, { agent }) => {
          sum[agent] = (sum[agent] ?? 0) + 1;
          return sum;
        }, {}),
      ).sort((a, b) => b - a),
    usedCpus: () => world.request({ type: "status" }).used.cpus ?? 0,
    update: (job, file) => world.change("updateJob", job, { spec: parseJob(file) }),
    scale: (job, component, count) => world.change("scaleJob", job, { component, count }),
    why: (job) => explain(world.request({ type: "whyJob", user: "user", job })).text,
    plan: (file) => explain(world.request({ type: "planJob", user: "user", spec: parseJob(file) })),
  });
}
