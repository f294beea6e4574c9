/** Steps that compete for their tasks' CPUs, with clients that stop them, close them or vanish. */
import type { Effect, Input } from "../../../src/actors/actor.ts";
import { parseJob } from "../../../src/job-file/job.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import { type StepOrder, type StepStatus, stepOrdersOf } from "../../../src/protocol/steps.ts";
import type { Run } from "../../../src/simulator/events.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS, MAX_SETTLE_MS } from "../users.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

const USER = "stepper";
const JOBS = 3;
const STEPS_PER_TASK = 4;
/** Each task has room for two steps at once. */
const TASK_CPUS = 500;
const STEP_CPUS = 250;
const PATIENCE_MS = 3000;

type Details = Partial<StepOrder> & Pick<StepOrder, "type">;

export class Steps implements Workload {
  readonly #setting: Setting;
  readonly #started = new Set<string>();
  /** By step: its task, and the executor that has started it and not yet forgotten it. */
  readonly #held = new Map<string, { task: string; executor: string; isRunning: boolean }>();
  #made = 0;

  constructor(setting: Setting) {
    this.#setting = setting;
    const { cluster, users, random } = setting;
    for (let job = 0; job < JOBS; job++) {
      const onPreempt = random.pick(["auto", "requeue"] as const);
      const spec = parseJob({
        command: ["stepped"],
        name: `steps-${job}`,
        cpus: TASK_CPUS / 1000,
        count: 2,
        onPreempt,
      });
      users.after(random.int(0, STORM_MS / 2), () =>
        users.send({ type: "submit", user: USER, key: `steps-${job}`, spec }, ({ id }) => {
          if (!random.chance(0.3)) return;
          users.after(random.int(0, 3000), () =>
            users.send({ type: "cancelJob", user: USER, job: id }),
          );
        }),
      );
    }
    cluster.observe((event) => {
      if (event.type !== "stepped" || !event.name.endsWith("/executor")) return;
      for (const input of event.inputs) this.#sawInput(event.name, input);
      for (const effect of event.effects) this.#sawEffect(event.name, effect);
    });
  }

  planOf({ command }: ProcessSpec): PlannedTask | undefined {
    if (command[0] !== "stepped") return undefined;
    const { conducts, random, cluster } = this.#setting;
    return {
      role: USER,
      maySuspend: true,
      conduct: () => ({ runMs: conducts.int(500, 4000), exit: { reason: "exit", exitCode: 0 } }),
      started: (run) => {
        for (let step = 0; step < STEPS_PER_TASK; step++) {
          cluster.agenda.after(random.int(0, 500), () => this.#drive(run));
        }
      },
    };
  }

  finish(): void {
    const { users, cluster } = this.#setting;
    users.expect("work-finishes", MAX_FINISH_MS, () =>
      cluster
        .request({ type: "listJobs", ofUser: USER, limit: MAX_PAGE })
        .filter(({ state }) => state === "pending" || state === "running")
        .map(({ name }) => `${name} has not ended`),
    );
    users.expect("nothing-held", MAX_SETTLE_MS, () =>
      Array.from(this.#held, ([step, { executor }]) => `${executor} keeps ${step}`),
    );
  }

  #drive({ machine, process: { framework, task } }: Run): void {
    const { cluster, random } = this.#setting;
    const about = { framework, task, step: `step-${++this.#made}` };
    const order = (details: Details, then?: (status: StepStatus) => void): void => {
      const request = { ...about, ...details } as StepOrder;
      const to = stepOrdersOf(`id-${machine}`);
      cluster.client.send(request, (answer) => "result" in answer && then?.(answer.result), to);
    };
    const wants = [{ task, cpus: STEP_CPUS, gpus: 0 }];
    const claim = { wants, among: [{ task, cpus: TASK_CPUS, gpus: 0 }] };
    const part = { command: ["sleep", `${random.pick([0.01, 0.3, 100])}`], ranks: [{ rank: 0 }] };
    order({ type: "claimStep", claim, patienceMs: PATIENCE_MS, waitMs: 5000 }, ({ grants }) => {
      if (grants) order({ type: "startStep", part, patienceMs: PATIENCE_MS });
      const last = random.pick(["closeStep", "closeStep", "stopStep", "keepStep"] as const);
      cluster.agenda.after(random.pick([0, 50, 600]), () => order({ type: last }));
    });
  }

  #sawInput(executor: string, input: Input): void {
    const held = input.type === "stepExited" ? this.#held.get(input.step) : undefined;
    if (held) held.isRunning = false;
    if (input.type !== "start") return;
    for (const [step, one] of this.#held) if (one.executor === executor) this.#held.delete(step);
  }

  #sawEffect(executor: string, effect: Effect): void {
    const { checker } = this.#setting;
    if (effect.type === "forgetStep") this.#held.delete(effect.step);
    if (effect.type !== "startStep") return;
    const { step, task } = effect;
    if (this.#started.has(step)) checker.fail("attempt-starts-once", `${step} started twice`);
    this.#started.add(step);
    this.#held.set(step, { task, executor, isRunning: true });
    const running = [...this.#held.values()].filter((one) => one.task === task && one.isRunning);
    if (running.length * STEP_CPUS <= TASK_CPUS) return;
    checker.fail("no-overcommit", `${running.length} steps run in ${task}`);
  }
}
