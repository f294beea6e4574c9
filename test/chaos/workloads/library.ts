/** A framework written with the library, as docs/frameworks.md tells, with a standby at times. */
import type { Actor } from "../../../src/actors/actor.ts";
import type {
  Driver,
  FrameworkCallbacks,
  TaskUpdate,
} from "../../../src/frameworks/library/types.ts";
import { createSession } from "../../../src/library/frameworks/session.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { type Outcome, OwnWork } from "./own-work.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

const USER = "cy";
const RESOURCES = { cpus: 0.5 };

function outcomeOf({ state, requeued }: TaskUpdate): Outcome | undefined {
  if (state === "succeeded" || state === "failed") return state;
  if (state === "cancelled") return "killed";
  if (state === "lost") return requeued ? "returned" : "lost";
  return undefined;
}

export class LibraryFramework implements Workload {
  readonly #setting: Setting;
  readonly #work: OwnWork;
  /** Of the scheduler that was last told that it is the active one. */
  #driver: Driver | undefined;
  #term = 0;

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#work = new OwnWork("library", setting, (id) => this.#driver?.kill(id));
    for (let left = setting.random.int(1, 2); left > 0; left--) {
      const name = `library-${left}`;
      setting.cluster.start({ name, create: (instance) => this.#createScheduler(name, instance) });
    }
  }

  planOf(process: ProcessSpec): PlannedTask | undefined {
    return this.#work.planOf(process);
  }

  finish(): void {
    this.#work.finish();
  }

  #createScheduler(name: string, instance: string): Actor<unknown> {
    const { cluster, checker, tamper } = this.#setting;
    const fail = (error: unknown): void => checker.fail("no-failure", `${name}: ${error}`);
    const { actor } = createSession({
      identity: { framework: `${USER}/own`, user: USER, admin: true, roles: [] },
      instance,
      name: "own",
      role: this.#work.role,
      env: {},
      scripts: new Map(),
      failoverTimeoutMs: 3_600_000,
      callbacks: this.#callbacks(name),
      closed: new Promise(() => {}),
      wake: () => cluster.process(name).wake(),
      answered: (refusal) => refusal && fail(refusal),
      unhandled: fail,
    });
    return tamper(actor);
  }

  #callbacks(name: string): FrameworkCallbacks {
    const { cluster, checker, random } = this.#setting;
    const work = this.#work;
    const ended = new Set<string>();
    /** Only the newest scheduler writes to the framework's database. */
    const isNewest = (driver: Driver): boolean => driver === this.#driver;
    const stateDemand = (driver: Driver): void =>
      driver.demand({ id: "work", resources: RESOURCES, count: work.waiting });
    return {
      registered: ({ tasks }, driver) => {
        // One that was replaced while it listed its tasks may hear of its term after its successor.
        const { term } = (cluster.process(name).actor.state as { driver: { term: number } }).driver;
        if (term < this.#term) return;
        this.#term = term;
        this.#driver = driver;
        // The accept of any other may have died with its scheduler, or its outcome is to follow.
        const living = tasks.map(({ taskId }) => taskId);
        for (const id of work.unsettled) if (!living.includes(id)) work.giveUp(id);
        stateDemand(driver);
      },
      offers(offers, driver) {
        for (const { id } of offers) {
          if (!isNewest(driver) || work.waiting === 0 || random.chance(0.1)) driver.decline(id);
          else
            driver.accept(id, [
              { id: work.launch(), resources: RESOURCES, command: ["own"], grace: "300ms" },
            ]);
        }
      },
      taskUpdate(update, driver) {
        const { taskId, state, exitCode } = update;
        if (ended.has(taskId)) {
          checker.fail(
            "updates-in-order",
            `${name} heard that ${taskId} is ${state} after its end`,
          );
        }
        const outcome = outcomeOf(update);
        if (outcome === undefined) return;
        ended.add(taskId);
        work.heard(taskId, outcome, exitCode);
        stateDemand(driver);
      },
    };
  }
}
