import { createHash } from "node:crypto";
import { kindOf } from "../../protocol/address.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type { Job } from "../../protocol/views.ts";
import { type Actors, SimulatedCluster } from "../cluster.ts";
import { conductOfCommand } from "../conduct.ts";
import type { WorldEvent } from "../events.ts";
import { Random } from "../random.ts";
import { Checker, planOf, type Violation } from "./checker.ts";
import { MAX_DELAY_MS, Storm } from "./faults.ts";
import { drawScenario, type Scenario, STORM_MS } from "./scenario.ts";
import { drawConduct, Workload } from "./workload.ts";

/** In virtual time, once the faults have ended. The largest workload, run in series, takes less. */
const MAX_FINISH_MS = 900_000;
const MAX_SETTLE_MS = 60_000;
const POLL_MS = 1000;

export interface ChaosOptions {
  readonly trace?: ((line: string) => void) | undefined;
  /** Stand-ins for the real ones. */
  readonly actors?: Partial<Actors>;
}

interface SeedResult {
  readonly seed: number;
  /** Starts of a task. */
  readonly attempts: number;
  readonly faults: Readonly<Record<string, number>>;
  readonly violation: Violation | null;
  /** Of every frame, fault and task, with its time. */
  readonly digest: string;
}

/** Draws a cluster, a workload and faults; checks throughout; heals; and demands an end. */
export function runSeed(seed: number, options: ChaosOptions = {}): SeedResult {
  const stream = (number: number): Random => new Random(seed, number);
  const scenario = drawScenario(stream(1));
  const conducts = stream(2);
  options.trace?.(JSON.stringify({ ...scenario, roles: [...scenario.roles] }));
  const cluster = new SimulatedCluster({
    ...scenario.options,
    ...options,
    seed,
    agents: scenario.agents,
    conduct: (process) => {
      const plan = planOf(scenario, process);
      return plan ? drawConduct(conducts, plan.component) : conductOfCommand(process);
    },
  });
  const checker = new Checker(cluster, scenario);
  const history: string[] = [];
  const faults: Record<string, number> = {};
  cluster.observe((event) => {
    if (!["stepped", "stored", "opened"].includes(event.type))
      history.push(`${cluster.nowMs} ${fingerprint(event)}`);
    if (event.type !== "fault") return;
    const victim = event.kind === "crash" && kindOf(cluster.process(event.detail).address);
    const kind = victim ? `crash-${victim}` : event.kind;
    faults[kind] = (faults[kind] ?? 0) + 1;
  });
  try {
    cluster.runUntilReady();
    for (const [name, change] of scenario.roles) cluster.request({ type: "setRole", name, change });
    const workload = new Workload(cluster, scenario, stream(3), checker);
    const storm = new Storm(cluster, stream(4));
    const stages = [
      () => cluster.tryUntil(() => checker.violation !== null, STORM_MS),
      () => heal(cluster, checker, storm, workload),
      () => finishJobs(cluster, checker),
      () => settle(cluster, checker),
      () => checkJobs(cluster, checker),
      () => fillEveryAgent(cluster, checker, scenario),
    ];
    for (const stage of stages) if (!checker.violation) stage();
  } catch (error) {
    checker.fail("no-failure", error instanceof Error ? error.message : String(error));
    for (let cause = error; cause instanceof Error; cause = cause.cause) {
      if (!cause.cause) options.trace?.(String(cause.stack));
    }
  }
  const digest = createHash("sha256").update(history.join("\n")).digest("hex");
  return { seed, attempts: cluster.runs.length, faults, violation: checker.violation, digest };
}

function fingerprint(event: WorldEvent): string {
  if (event.type === "sent") {
    const { name, to, frame } = event;
    // Contents are slow to spell out, and show in what they set off.
    const detail =
      frame.type === "data" ? `${frame.seq} ${frame.ack} ${frame.messages.length}` : "";
    return `${name} ${to} ${frame.type} ${detail}`;
  }
  if (!("run" in event)) return JSON.stringify(event);
  return `${event.type} ${event.run.machine} ${event.run.process.task} ${event.run.exit?.exitCode}`;
}

function heal(cluster: SimulatedCluster, checker: Checker, storm: Storm, workload: Workload): void {
  const answerAll = (): void => {
    if (cluster.tryUntil(() => workload.isDone, MAX_SETTLE_MS)) return;
    const types = cluster.client.unanswered.map((request) => request.type);
    checker.fail("work-finishes", `requests still go unanswered or are refused: ${types}`);
  };
  storm.heal();
  answerAll();
  // A copy of a drain or a retry may still be on its way.
  cluster.runFor(MAX_DELAY_MS * 1.1);
  workload.resumeAgents();
  answerAll();
}

function listJobs(cluster: SimulatedCluster): Job[] {
  return cluster.request({ type: "listJobs", limit: MAX_PAGE });
}

/** Asks until there is nothing to complain of, and otherwise returns the last complaint. */
function poll(cluster: SimulatedCluster, limitMs: number, complain: () => string): string {
  const endMs = cluster.nowMs + limitMs;
  for (let pauseMs = POLL_MS / 4; ; pauseMs = Math.min(2 * pauseMs, 4 * POLL_MS)) {
    const complaint = complain();
    if (complaint === "" || cluster.nowMs >= endMs) return complaint;
    cluster.runFor(pauseMs);
  }
}

function finishJobs(cluster: SimulatedCluster, checker: Checker): void {
  const stuck = poll(cluster, MAX_FINISH_MS, () =>
    listJobs(cluster)
      .filter(({ state }) => state === "pending" || state === "running")
      .map(({ id, name, counts }) => `${name} (${id}) has ${JSON.stringify(counts)}`)
      .join("; "),
  );
  if (stuck) checker.fail("work-finishes", stuck);
}

function settle(cluster: SimulatedCluster, checker: Checker): void {
  const held = poll(cluster, MAX_SETTLE_MS, () => {
    const status = cluster.request({ type: "status" });
    const holders = [
      { name: "the cluster", used: status.used, waiting: 0 },
      ...cluster.request({ type: "listRoles" }),
      ...cluster.request({ type: "listFrameworks" }),
    ].filter(({ used, waiting }) => waiting > 0 || Object.values(used).some(Boolean));
    return [
      ...holders.map(
        ({ name, used, waiting }) => `${name} uses ${JSON.stringify(used)} and wants ${waiting}`,
      ),
      ...cluster.runs
        .filter((run) => run.goneAtMs === null)
        .map((run) => `${run.process.task} runs`),
      ...(status.readyAgents < cluster.machines.size ? ["not every agent is ready"] : []),
    ].join("; ");
  });
  if (held) checker.fail("nothing-held", held);
}

function checkJobs(cluster: SimulatedCluster, checker: Checker): void {
  const jobs = listJobs(cluster);
  // What is left of a submission that was refused. Its key was free to be used again.
  const accepted = jobs.filter(({ reason }) => reason !== "storage-full");
  for (const { name, id } of accepted) checker.sawJob(name, id);
  for (const [job, id] of checker.acknowledged) {
    if (accepted.some((other) => other.id === id)) checker.sawFinalTasks(job, cluster.tasks(id));
    else checker.fail("job-remembered", `${job.name} was acknowledged as ${id}, and is gone`);
  }
}

/** A hold or a slot that no listing shows would still be in the way of this. */
function fillEveryAgent(cluster: SimulatedCluster, checker: Checker, { agents }: Scenario): void {
  const components = Object.fromEntries(
    agents.map(({ name, cpus }) => [name, { command: ["true"], cpus, require: { name } }]),
  );
  const id = cluster.submit({ role: "last", components });
  const stuck = poll(cluster, MAX_SETTLE_MS, () => {
    const { state } = cluster.job(id);
    return state === "succeeded" ? "" : `a job for all CPUs of the idle cluster is ${state}`;
  });
  if (stuck) checker.fail("nothing-held", stuck);
}
