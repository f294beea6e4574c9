import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { appsCluster, service } from "./support.ts";

/** `serve` and `crash` as in support.ts. `dies` and `hangs` are ready after 1 s, and then do so. */
export function conduct(process) {
  const [program, seconds] = process.command;
  const ms = Number(seconds) * 1000;
  const exit = { reason: "exit", exitCode: 3 };
  const conducts = {
    serve: { runMs: Infinity, readyMs: ms, termMs: 100 },
    crash: { runMs: ms, readyMs: Infinity, exit },
    dies: { runMs: ms, readyMs: 1000, exit },
    hangs: { runMs: Infinity, readyMs: 1000, unreadyMs: ms },
  };
  return conducts[program] ?? conductOfCommand(process);
}

export function app(more = {}, web = {}) {
  const components = {
    web: service({ calls: ["app"], ...web }),
    app: service({ count: 3, ...more }),
  };
  return { type: "transactional", components };
}

/** Starts `app`, and from then on watches what its caller is told. */
export function watched(more = {}, agents = [8], ownConduct = conduct, web = {}) {
  const world = appsCluster(agents, { conduct: ownConduct, snapshotChance: 0.3 });
  const c = Object.assign(world, {
    /** Returns what makes it ready again. */
    hang({ machine, process: { framework, task } }) {
      const tell = (type) =>
        world.process(`${machine}/executor`).deliver({ type, framework, task });
      tell("unready");
      return () => tell("ready");
    },
  });
  const job = c.up(c.submit(app(more, web)), 1 + (more.count ?? 3));
  const listed = () => c.fileOf(c.live("web")[0]).app.p;
  const seen = { fewest: Infinity, signalledWhileListed: [] };
  const listedAtMs = new Map();
  c.observe((event) => {
    if (event.type !== "stepped" || c.live("web").length === 0) return;
    seen.fewest = Math.min(seen.fewest, listed().length);
    for (const address of listed()) listedAtMs.set(address, c.nowMs);
    for (const { type, task } of event.effects) {
      const run = type === "signal" && c.runs.find(({ process }) => process.task === task);
      const address = run && `${run.machine}.test:${run.process.env.ALLOT_PORT_P}`;
      if (c.nowMs - listedAtMs.get(address) < 400) seen.signalledWhileListed.push(task);
    }
  });
  /** Runs until the rollout has ended or is stuck. */
  const settle = () => {
    c.until(() => !c.job(job).rollout.state.startsWith("rolling"), 200_000);
    return c.job(job);
  };
  return { c, job, listed, seen, settle };
}
