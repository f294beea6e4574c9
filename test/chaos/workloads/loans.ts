/** Jobs that make holds on one agent, and hungry ones that borrow what those keep idle. */
import { type JobFile, parseJob } from "../../../src/job-file/job.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import { add, describe, fits, NONE } from "../../../src/protocol/resources.ts";
import type { Run, WorldEvent } from "../../../src/simulator/events.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS } from "../users.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

const LOANS_USER = "borrower";
const ROUNDS = 2;

export class Loans implements Workload {
  readonly #setting: Setting;
  /** By task: the allowance of each of its borrowers, until the loan ends. */
  readonly #allowances = new Map<string, number>();
  readonly #runs = new Map<string, Run>();

  constructor(setting: Setting) {
    this.#setting = setting;
    const { cluster, users, random, scenario } = setting;
    // No other policy lends.
    if (scenario.options.settings?.policy !== "default") return;
    for (let round = 0; round < ROUNDS; round++) {
      const { name, cpus } = random.pick(scenario.agents);
      const jobs: [string, JobFile][] = [
        ["blocker", { onPreempt: "requeue" }],
        ["held", { gang: cpus, mem: `${Math.floor(random.pick([1024, 3600]) / cpus)}M` }],
        ["borrower", { count: random.int(1, 3) }],
      ];
      const atMs = random.int(0, STORM_MS / 2);
      for (const [at, [kind, keys]] of jobs.entries()) {
        const key = `${kind}-${round}`;
        const spec = parseJob({ name: key, command: ["loans", kind], require: { name }, ...keys });
        users.after(atMs + 100 * at, () =>
          users.send({ type: "submit", user: LOANS_USER, key, spec }),
        );
      }
    }
    cluster.observe((event) => this.#observe(event));
  }

  planOf({ command }: ProcessSpec): PlannedTask | undefined {
    if (command[0] !== "loans") return undefined;
    const { conducts } = this.#setting;
    return {
      role: LOANS_USER,
      maySuspend: command[1] !== "blocker",
      conduct: () => ({
        runMs: conducts.int(500, command[1] === "held" ? 1000 : 4000),
        usedMem: 1000 * conducts.pick([10, 300, 2000]),
      }),
      started: (run) => this.#runs.set(run.process.task, run),
    };
  }

  #observe(event: WorldEvent): void {
    if (event.type !== "stepped") return;
    const { checker, cluster } = this.#setting;
    for (const effect of event.effects) {
      if (effect.type === "allowMemory") {
        if (effect.allowance === null) this.#allowances.delete(effect.task);
        else this.#allowances.set(effect.task, effect.allowance);
        // Once the step's other effects have been performed.
        cluster.agenda.at(cluster.nowMs, () => this.#checkRoom(effect.task));
      } else if (effect.type === "signal" && checker.isCalm && !checker.hasDrained) {
        if (this.#runs.has(effect.task) && this.#allowances.has(effect.task))
          checker.fail("borrowers-are-spared", `${effect.task} got ${effect.signal} as a borrower`);
      }
    }
  }

  /** It has started or was thawed, with CPUs and an allowance that nothing else may have. */
  #checkRoom(task: string): void {
    const { checker, cluster } = this.#setting;
    const run = this.#runs.get(task);
    if (run === undefined) return;
    checker.checkMachine(run);
    const machine = cluster.machines.get(run.machine);
    if (machine === undefined || !checker.isCalm) return;
    const mem = machine.running.reduce((sum, { process }) => {
      const booked = process.resources.mem ?? this.#allowances.get(process.task) ?? 0;
      return add(sum, { mem: booked });
    }, NONE);
    if (!fits(mem, machine.resources))
      checker.fail("no-overcommit", `${run.machine} has booked ${describe(mem)}`);
  }

  finish(): void {
    const { cluster, users } = this.#setting;
    users.expect("work-finishes", MAX_FINISH_MS, () =>
      cluster
        .request({ type: "listJobs", ofUser: LOANS_USER, limit: MAX_PAGE })
        .flatMap(({ id, endedAt, counts }) =>
          endedAt ? [] : `${id} has ${JSON.stringify(counts)}`,
        ),
    );
  }
}
