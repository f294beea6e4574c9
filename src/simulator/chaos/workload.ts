import { type ComponentFile, parseJob } from "../../job-file/job.ts";
import { MAX_PAGE, type Results } from "../../protocol/requests.ts";
import type { Asking, ClusterRequestType } from "../client.ts";
import type { SimulatedCluster } from "../cluster.ts";
import type { Conduct } from "../conduct.ts";
import type { Random } from "../random.ts";
import type { Checker } from "./checker.ts";
import { type PlannedComponent, type PlannedJob, type Scenario, STORM_MS } from "./scenario.ts";

/** A user whose request is refused for lack of room tries again this much later. */
const PATIENCE_MS = 700;

/** A task's command names its plan, so a host can tell what to do, and a check what it is. */
function componentFile(job: PlannedJob, component: PlannedComponent): ComponentFile {
  const { name, retries, gang, timeLimitMs, rack, after, onPreempt, rest } = component;
  return {
    command: ["chaos", job.name, name],
    retries,
    gang,
    onPreempt,
    ...(timeLimitMs !== null && { timeLimit: `${timeLimitMs}ms` }),
    ...(rack !== null && { require: { rack } }),
    ...(after !== null && { after }),
    ...rest,
  };
}

export function drawConduct(random: Random, component: PlannedComponent): Conduct {
  const { runMs, failureChance, termMs, lingerMs, saveMs } = component;
  const exitCode = random.chance(failureChance) ? random.int(1, 9) : 0;
  return {
    runMs: random.within(runMs),
    exit: { reason: "exit", exitCode },
    termMs,
    lingerMs,
    saveMs,
  };
}

/** Users and an operator, who act while the faults strike and tell the checker what they hear. */
export class Workload {
  readonly #cluster: SimulatedCluster;
  readonly #random: Random;
  readonly #checker: Checker;
  /** What waits for each job to be acknowledged. */
  readonly #waiting = new Map<PlannedJob, ((id: string) => void)[]>();
  readonly #drained = new Set<string>();
  #unfinished = 0;

  constructor(cluster: SimulatedCluster, scenario: Scenario, random: Random, checker: Checker) {
    this.#cluster = cluster;
    this.#random = random;
    this.#checker = checker;
    for (const job of scenario.jobs) this.#plan(job);
    for (const { name } of scenario.agents) if (random.chance(0.12)) this.#planDrain(name);
  }

  /** Whether everything that was planned has been asked and answered. */
  get isDone(): boolean {
    return this.#unfinished === 0;
  }

  resumeAgents(): void {
    for (const name of this.#drained) this.#send({ type: "resumeAgent", name });
  }

  #plan(job: PlannedJob): void {
    const random = this.#random;
    const checker = this.#checker;
    const { user } = job;
    const later = (chance: number, action: (id: string) => void): void => {
      if (!random.chance(chance)) return;
      this.#after(random.int(job.atMs, STORM_MS), () => this.#withId(job, action));
    };
    this.#after(job.atMs, () => this.#submit(job));
    later(0.3, () => this.#submit(job));
    later(0.15, (id) => {
      checker.cancelled.add(job);
      this.#send({ type: "cancelJob", user, job: id });
    });
    later(0.25, (id) => {
      checker.retried.add(job);
      this.#send({ type: "retryJob", user, job: id, key: `retry-${job.name}` });
    });
    later(0.1, (id) => this.#send({ type: "updateJob", user, job: id, priority: 9 }));
    later(0.3, (id) =>
      this.#send({ type: "whyJob", user, job: id }, (waiting) => {
        const demands = waiting.demands.map(({ demand }) => demand);
        this.#send({ type: "explain", framework: "batch", demands });
      }),
    );
    for (let look = 0; look < 3; look++) {
      later(1, (id) =>
        this.#send({ type: "listTasks", user, job: id, limit: MAX_PAGE }, ({ tasks }) =>
          checker.sawTasks(job, tasks),
        ),
      );
    }
  }

  #planDrain(name: string): void {
    const random = this.#random;
    const deadline = random.chance(0.6) && { deadlineMs: random.pick([0, 800]) };
    this.#after(random.int(0, STORM_MS), () => {
      this.#drained.add(name);
      this.#checker.hasDrained = true;
      this.#send({ type: "drainAgent", name, ...deadline }, () =>
        this.#after(random.int(0, 3000), () => this.#send({ type: "resumeAgent", name })),
      );
    });
  }

  #submit(job: PlannedJob): void {
    const submit = (dependency: object): void => {
      const spec = parseJob({
        interactive: job.interactive,
        name: job.name,
        role: job.role,
        priority: job.priority,
        ...dependency,
        components: Object.fromEntries(
          job.components.map((component) => [component.name, componentFile(job, component)]),
        ),
      });
      this.#send({ type: "submit", user: job.user, key: job.name, spec }, ({ id }) => {
        this.#checker.sawId(job, id);
        for (const action of this.#waiting.get(job)?.splice(0) ?? []) action(id);
      });
    };
    const { dependency } = job;
    if (dependency) this.#withId(dependency.on, (id) => submit({ [dependency.key]: id }));
    else submit({});
  }

  #withId(job: PlannedJob, action: (id: string) => void): void {
    const id = this.#checker.acknowledged.get(job);
    if (id === undefined) this.#waiting.set(job, [...(this.#waiting.get(job) ?? []), action]);
    else action(id);
  }

  #after(delayMs: number, action: () => void): void {
    this.#unfinished++;
    this.#cluster.agenda.after(delayMs, () => {
      this.#unfinished--;
      action();
    });
  }

  #send<Type extends ClusterRequestType>(
    request: Asking<Type>,
    onResult: (result: Results[Type]) => void = () => {},
  ): void {
    this.#unfinished++;
    this.#cluster.client.send<Type>(request, (answer) => {
      this.#unfinished--;
      if ("result" in answer) {
        onResult(answer.result);
      } else if (answer.refusal.code === "full") {
        this.#after(PATIENCE_MS, () => this.#send<Type>(request, onResult));
      } else if (answer.refusal.code !== "conflict") {
        this.#checker.sawRefusal(request.type, answer.refusal);
      }
    });
  }
}
