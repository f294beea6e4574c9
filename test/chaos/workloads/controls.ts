/** Jobs that wait index by index, take whole agents or spread, and a user who keeps interfering. */
import { type JobFile, parseJob } from "../../../src/job-file/job.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE, type RequestOf } from "../../../src/protocol/requests.ts";
import type { Run } from "../../../src/simulator/events.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS } from "../users.ts";
import { hasSucceeded, variableOf } from "./outcomes.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

const CONTROLS_USER = "meddler";
type WithoutJob<Request> = Request extends unknown ? Omit<Request, "user" | "job"> : never;
type Meddling = WithoutJob<RequestOf<"requeueJob" | "cancelTasks" | "retryJob" | "signalJob">>;

const TASKS = 6;
const SIGNALS = 3;

const indexOf = ({ process }: Run): number => Number(variableOf(process, "ALLOT_TASK_INDEX"));

export class Controls implements Workload {
  readonly #setting: Setting;
  readonly #runs: Run[] = [];

  constructor(setting: Setting) {
    this.#setting = setting;
    const { cluster, users, random } = setting;
    const submit = (name: string, keys: JobFile): string => {
      const spec = parseJob({ name, command: ["controlled", name], cpus: 0.5, ...keys });
      return cluster.request({ type: "submit", user: CONTROLS_USER, key: name, spec }).id;
    };
    const first = submit("first", {
      count: TASKS,
      begin: `${random.int(1, 3000)}ms`,
      requeue: true,
    });
    const each = submit("each", { count: TASKS, afterEach: first });
    const spread = submit("spread", { slurm: true, gang: 2, cpus: 1, spread: {} });
    submit("whole", { exclusive: true });
    const sometime = (job: string, request: Meddling): void =>
      users.after(random.int(0, STORM_MS), () =>
        users.send({ user: CONTROLS_USER, job, ...request }),
      );
    for (const job of [first, each, spread]) sometime(job, { type: "requeueJob", key: "requeue" });
    for (const job of [first, each]) {
      sometime(job, { type: "cancelTasks", indices: [random.int(0, TASKS - 1)] });
      sometime(job, { type: "retryJob", key: "retry", resources: { cpus: 1000 } });
    }
    for (let sent = 0; sent < SIGNALS; sent++)
      sometime(first, {
        type: "signalJob",
        order: { key: `${sent}`, signal: "SIGUSR2", to: "first" },
      });
  }

  planOf({ command, sharedEnv }: ProcessSpec): PlannedTask | undefined {
    const isHolder = command[0] === "/bin/sleep" && sharedEnv.SLURM_NNODES !== undefined;
    if (command[0] !== "controlled" && !isHolder) return undefined;
    const { conducts } = this.#setting;
    return {
      role: CONTROLS_USER,
      maySuspend: true,
      conduct: () => ({
        runMs: isHolder ? Infinity : conducts.int(200, 6000),
        exit: { reason: "exit", exitCode: conducts.chance(0.15) ? 1 : 0 },
      }),
      started: (run) => this.#saw(run),
    };
  }

  #saw(run: Run): void {
    const isCounterpart = (other: Run): boolean =>
      other.process.command[1] === "first" && indexOf(other) === indexOf(run);
    if (run.process.command[1] === "each" && !this.#runs.filter(isCounterpart).some(hasSucceeded))
      this.#setting.checker.fail(
        "constraints-hold",
        `each/${indexOf(run)} started before its counterpart had succeeded`,
      );
    this.#runs.push(run);
  }

  finish(): void {
    const { cluster, users } = this.#setting;
    users.expect("work-finishes", MAX_FINISH_MS, () =>
      cluster
        .request({ type: "listJobs", ofUser: CONTROLS_USER, limit: MAX_PAGE })
        .flatMap(({ name, endedAt, counts }) =>
          endedAt ? [] : `${name} has ${JSON.stringify(counts)}`,
        ),
    );
  }

  judge(): void {
    for (const { process, signals = [] } of this.#runs) {
      if (signals.length > SIGNALS)
        this.#setting.checker.fail(
          "no-extra-runs",
          `${process.task} got ${signals.length} signals`,
        );
    }
  }
}
