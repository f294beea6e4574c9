/** Batch jobs, and users who resubmit, cancel, retry and look at them while the faults strike. */

import { type ComponentFile, parseJob } from "../../../src/job-file/job.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import type { Job } from "../../../src/protocol/views.ts";
import type { Conduct } from "../../../src/simulator/conduct.ts";
import type { Random } from "../../../src/simulator/random.ts";
import { type PlannedComponent, type PlannedJob, STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS } from "../users.ts";
import { JobChecks } from "./job-checks.ts";
import { SCHEDULE_USER } from "./schedules.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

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

function drawConduct(random: Random, component: PlannedComponent): Conduct {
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

export class Jobs implements Workload {
  readonly #setting: Setting;
  readonly #checks: JobChecks;
  /** What waits for each job to be acknowledged. */
  readonly #waiting = new Map<PlannedJob, ((id: string) => void)[]>();

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#checks = new JobChecks(setting.checker, setting.scenario);
    for (const job of setting.scenario.jobs) this.#plan(job);
  }

  planOf({ command }: ProcessSpec): PlannedTask | undefined {
    const job = this.#setting.scenario.jobs.find(({ name }) => name === command[1]);
    const component = job?.components.find(({ name }) => name === command[2]);
    if (!job || !component) return undefined;
    return {
      role: job.role,
      maySuspend: component.onPreempt === "auto" || component.onPreempt === "suspend",
      conduct: () => drawConduct(this.#setting.conducts, component),
      started: (run) => this.#checks.sawRun(run, job, component),
    };
  }

  finish(): void {
    this.#setting.users.expect("work-finishes", MAX_FINISH_MS, () =>
      this.#list()
        .filter(({ state }) => state === "pending" || state === "running")
        .map(({ id, name, counts }) => `${name} (${id}) has ${JSON.stringify(counts)}`),
    );
  }

  judge(): void {
    const { cluster, checker } = this.#setting;
    // What is left of a submission that was refused. Its key was free to be used again.
    const accepted = this.#list().filter(({ reason }) => reason !== "storage-full");
    for (const { name, id } of accepted) checker.sawJob(name, id);
    for (const [job, id] of this.#checks.acknowledged) {
      if (accepted.some((other) => other.id === id))
        this.#checks.sawFinalTasks(job, cluster.tasks(id));
      else checker.fail("job-remembered", `${job.name} was acknowledged as ${id}, and is gone`);
    }
  }

  #list(): Job[] {
    const all = this.#setting.cluster.request({ type: "listJobs", limit: MAX_PAGE });
    return all.filter(({ user }) => user !== SCHEDULE_USER);
  }

  #plan(job: PlannedJob): void {
    const { random, users } = this.#setting;
    const checks = this.#checks;
    const { user } = job;
    const later = (chance: number, action: (id: string) => void): void => {
      if (!random.chance(chance)) return;
      users.after(random.int(job.atMs, STORM_MS), () => this.#withId(job, action));
    };
    users.after(job.atMs, () => this.#submit(job));
    later(0.3, () => this.#submit(job));
    later(0.15, (id) => {
      checks.cancelled.add(job);
      users.send({ type: "cancelJob", user, job: id });
    });
    later(0.25, (id) => {
      checks.retried.add(job);
      users.send({ type: "retryJob", user, job: id, key: `retry-${job.name}` });
    });
    later(0.1, (id) => users.send({ type: "updateJob", user, job: id, priority: 9 }));
    later(0.3, (id) =>
      users.send({ type: "whyJob", user, job: id }, (waiting) => {
        const demands = waiting.demands.map(({ demand }) => demand);
        users.send({ type: "explain", framework: "batch", demands });
      }),
    );
    for (let look = 0; look < 3; look++) {
      later(1, (id) =>
        users.send({ type: "listTasks", user, job: id, limit: MAX_PAGE }, ({ tasks }) =>
          checks.sawTasks(job, tasks),
        ),
      );
    }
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
      this.#setting.users.send(
        { type: "submit", user: job.user, key: job.name, spec },
        ({ id }) => {
          this.#checks.sawId(job, id);
          for (const action of this.#waiting.get(job)?.splice(0) ?? []) action(id);
        },
      );
    };
    const { dependency } = job;
    if (dependency) this.#withId(dependency.on, (id) => submit({ [dependency.key]: id }));
    else submit({});
  }

  #withId(job: PlannedJob, action: (id: string) => void): void {
    const id = this.#checks.acknowledged.get(job);
    if (id === undefined) this.#waiting.set(job, [...(this.#waiting.get(job) ?? []), action]);
    else action(id);
  }
}
