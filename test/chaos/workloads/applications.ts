/** Applications whose services crash and hang, and users who scale, update, restart and cancel them. */
import { type JobFile, parseJob } from "../../../src/job-file/job.ts";
import { APP_TYPES, type AppType } from "../../../src/protocol/applications.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import type { Addresses } from "../../../src/protocol/slot.ts";
import type { Task } from "../../../src/protocol/views.ts";
import type { Conduct } from "../../../src/simulator/conduct.ts";
import type { Run } from "../../../src/simulator/events.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS, MAX_SETTLE_MS } from "../users.ts";
import { attemptOf, hasSucceeded, judgeOutcome, variableOf } from "./outcomes.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

/** Two applications of six instances fit on the smallest cluster, and in every role's limit. */
const INSTANCE_CPUS = 0.15;
/** With no fault, news of a task reaches its users sooner than this. */
const MAX_NEWS_MS = 1000;
const SERVICES = ["db", "web"] as const;
/** A version of `db` that is never ready. */
const BAD = "bad";

/** The service `web` and the plain task `setup` both call the service `db`. */
interface Application {
  /** Also its idempotency key. */
  readonly name: string;
  readonly role: string;
  readonly type: AppType;
  readonly crashChance: number;
  readonly onPreempt: "suspend" | "requeue";
  /** What `db` has. */
  readonly trait: "nothing" | "surge" | "volume";
  /** What its user wants now. The version is the last word of each command. */
  readonly counts: Record<(typeof SERVICES)[number], number>;
  version: string;
  /** The indices at which a bad version has followed the old one. */
  readonly spoilt: Set<string>;
  isCancelled: boolean;
  id: string | null;
  /** By `COMPONENT/INDEX`. */
  readonly runs: Map<string, Run[]>;
}

function fileOf({ name, role, type, counts, version, onPreempt, trait }: Application): JobFile {
  const common = (component: string) =>
    ({
      command: ["chaos", name, component, version],
      cpus: INSTANCE_CPUS,
      grace: "300ms",
    }) as const;
  const update = { stableFor: "500ms", withdrawFor: "200ms" };
  const service = { service: true, ports: ["p"], onPreempt, update };
  const db = {
    ready: { tcp: "p", restartAfter: "1s" },
    update: { ...update, surge: trait === "surge" },
    volumes: trait === "volume" ? [name] : [],
  };
  const components = {
    db: { ...common("db"), ...service, count: counts.db, ...db },
    web: { ...common("web"), ...service, count: counts.web, calls: ["db"] },
    setup: { ...common("setup"), command: ["chaos", name, "setup"], calls: ["db"], retries: 1 },
  };
  return { name, role, type, components };
}

function labelOf({ component, index }: Task): string {
  return `${component}/${index}`;
}

export class Applications implements Workload {
  readonly #setting: Setting;
  readonly #all: Application[] = [];
  /** What each task's file of addresses holds, once it has been rewritten. */
  readonly #files = new Map<string, Addresses>();
  readonly #stormEndsAtMs: number;

  constructor(setting: Setting) {
    const { cluster, scenario, random } = setting;
    this.#setting = setting;
    this.#stormEndsAtMs = cluster.nowMs + STORM_MS;
    // By that policy, a job that needs a service's CPUs rightly keeps all later ones waiting.
    if (scenario.options.settings?.policy === "fcfs") return;
    for (let left = random.int(1, 2); left > 0; left--) {
      const app: Application = {
        name: `app-${left}`,
        role: random.pick([...scenario.roles.keys()]),
        type: random.pick(APP_TYPES),
        crashChance: random.pick([0, 0.3, 0.7]),
        onPreempt: random.pick(["requeue", "requeue", "suspend"] as const),
        counts: { db: random.int(1, 2), web: random.int(1, 2) },
        version: "old",
        trait: random.pick(["nothing", "surge", "volume"] as const),
        spoilt: new Set(),
        isCancelled: false,
        id: null,
        runs: new Map(),
      };
      this.#all.push(app);
      this.#plan(app);
    }
    cluster.observe((event) => {
      for (const effect of event.type === "stepped" ? event.effects : []) {
        if (effect.type === "readdress") this.#files.set(effect.task, effect.addresses);
      }
    });
  }

  planOf({ command: [, name, component, version] }: ProcessSpec): PlannedTask | undefined {
    const app = this.#all.find((one) => one.name === name);
    return (
      app && {
        role: app.role,
        maySuspend: app.onPreempt === "suspend",
        conduct: () => this.#drawConduct(app, component !== "setup", version === BAD),
        started: (run) => this.#checkStart(app, `${component}`, run),
      }
    );
  }

  finish(): void {
    const { cluster, users } = this.#setting;
    const kept = this.#all.filter(({ isCancelled }) => !isCancelled);
    const ofEach = (complain: (app: Application, tasks: Task[]) => string[]) => () =>
      kept.flatMap((app) =>
        complain(app, cluster.tasks(`${app.id}`)).map((text) => `${app.name}/${text}`),
      );
    users.expect(
      "work-finishes",
      MAX_FINISH_MS,
      ofEach((app) => this.#findRolling(app)),
    );
    for (const app of kept) this.#judgeRollout(app);
    users.expect("service-has-count", MAX_FINISH_MS, ofEach(findMissing));
    const hasStarted = (app: Application, task: Task): boolean => !!runOf(app, task);
    users.expect(
      "running-is-true",
      MAX_SETTLE_MS,
      ofEach((app, tasks) =>
        tasks
          .filter(
            (task) =>
              task.state === "running" && (!hasStarted(app, task) || runOf(app, task)?.exit),
          )
          .map((task) => `${labelOf(task)} shows as running, and is dead`),
      ),
    );
    users.expect("service-has-count", MAX_SETTLE_MS, ofEach(findSurplus));
    users.expect(
      "addresses-are-current",
      MAX_SETTLE_MS,
      ofEach((app, tasks) => this.#findMisdirected(app, tasks)),
    );
    for (const { id } of kept) users.send({ type: "cancelJob", user: "ada", job: `${id}` });
    users.expect("work-finishes", MAX_SETTLE_MS, () =>
      this.#all
        .filter(({ id }) => ["pending", "running"].includes(cluster.job(`${id}`).state))
        .map(({ name }) => `${name} was cancelled, and has not ended`),
    );
  }

  judge(): void {
    const { cluster } = this.#setting;
    for (const app of this.#all) this.#checkTasks(app, cluster.tasks(`${app.id}`), Infinity);
  }

  #findRolling({ id }: Application): string[] {
    const { rollout } = this.#setting.cluster.job(`${id}`);
    return rollout?.endedAt === null ? [`its ${rollout.kind} is ${rollout.state}`] : [];
  }

  /** A good version too may have crashed in the storm, and have been rolled back for that. */
  #judgeRollout(app: Application): void {
    const { cluster, checker } = this.#setting;
    const { kind, state, failure } = cluster.job(`${app.id}`).rollout ?? {};
    const isDue = app.version === BAD || (failure && (app.crashChance > 0 || !checker.isCalm));
    if (kind === "update" && state !== (isDue ? "rolled-back" : "done"))
      checker.fail(
        "outcome-is-true",
        `${app.name}'s ${app.version} update is ${state}: ${failure}`,
      );
    if (state === "rolled-back") app.version = "old";
  }

  /** Requests overtake each other, so each application is changed only once. */
  #plan(app: Application): void {
    const { cluster, checker, users, random } = this.#setting;
    const user = "ada";
    const submit = { type: "submit", user, key: app.name, spec: parseJob(fileOf(app)) } as const;
    const later = (action: () => void): void =>
      users.after(random.int(0, Math.max(0, this.#stormEndsAtMs - cluster.nowMs)), action);
    const scale = (job: string): void => {
      const component = random.pick(SERVICES);
      app.counts[component] = random.int(1, 3);
      users.send({ type: "scaleJob", user, job, component, count: app.counts[component] });
    };
    const restart = (job: string): void => users.send({ type: "restartJob", user, job, key: "k" });
    const update = (job: string): void => {
      app.version = random.pick(["new", "new", BAD]);
      users.send({ type: "updateJob", user, job, spec: parseJob(fileOf(app)) });
    };
    const cancel = (job: string): void => {
      app.isCancelled = true;
      users.send({ type: "cancelJob", user, job });
    };
    const resubmit = (): void => users.send(submit, ({ id }) => checker.sawJob(app.name, id));
    const look = (job: string): void => {
      const askedAtMs = cluster.nowMs;
      users.send({ type: "listTasks", user, job, limit: MAX_PAGE }, ({ tasks }) =>
        this.#checkTasks(app, tasks, checker.isCalm ? askedAtMs - MAX_NEWS_MS : 0),
      );
    };
    users.after(random.int(0, STORM_MS / 3), () =>
      users.send(submit, ({ id }) => {
        app.id = id;
        checker.sawJob(app.name, id);
        const change = random.pick([
          scale,
          scale,
          update,
          update,
          update,
          restart,
          cancel,
          resubmit,
        ]);
        for (const action of [change, look, look, look]) later(() => action(id));
      }),
    );
  }

  /** A good service crashes or hangs only while the faults last. */
  #drawConduct({ crashChance }: Application, isService: boolean, isBad: boolean): Conduct {
    const { cluster, conducts } = this.#setting;
    const runMs = conducts.int(50, 3000);
    const mayCrash = cluster.nowMs + runMs < this.#stormEndsAtMs;
    const crashes = mayCrash && conducts.chance(crashChance);
    if (isBad) return { runMs, readyMs: Infinity };
    const hangs = isService && crashes && conducts.chance(0.3) && runMs > 800;
    return {
      runMs: isService && (!crashes || hangs) ? Infinity : runMs,
      unreadyMs: hangs ? runMs : Infinity,
      exit: { reason: "exit", exitCode: crashes ? conducts.int(0, 3) : 0 },
      readyMs: conducts.pick([0, 100, 800]),
      termMs: conducts.pick([0, 100, Infinity]),
    };
  }

  #checkStart(app: Application, component: string, run: Run): void {
    const { checker } = this.#setting;
    const label = `${component}/${variableOf(run.process, "ALLOT_TASK_INDEX")}`;
    const before = app.runs.get(label) ?? [];
    app.runs.set(label, [...before, run]);
    const isFurther = component !== "setup" && !label.endsWith("/0");
    const surges = component === "db" && app.trait === "surge";
    const overlap = surges ? "always" : isFurther ? "if cut off" : "never";
    checker.sawAttempt(run, app.name, `${app.name}/${label}`, overlap);
    if (run.process.volumes && before.some(({ machine }) => machine !== run.machine))
      checker.fail("constraints-hold", `${app.name}/${label} started away from its volume`);
    const isOld = ({ process }: Run): boolean => process.command.at(-1) === "old";
    if (run.process.command.at(-1) === BAD && before.some(isOld)) app.spoilt.add(label);
    if (app.spoilt.size > 1 && checker.isCalm)
      checker.fail("no-extra-runs", `a bad version of ${app.name} has replaced ${[...app.spoilt]}`);
    if (component !== "db" && !app.runs.has("db/0")) {
      checker.fail("constraints-hold", `${app.name}/${label} started before the service it calls`);
    }
    const isRepeat = before.some((one) => hasSucceeded(one) && one.disturbedBy === null);
    if (component === "setup" && isRepeat && !checker.mayHaveLostTasks && checker.isCalm) {
      checker.fail("no-extra-runs", `${app.name}/${label} ran again after it had exited with 0`);
    }
  }

  /** The answer must know of every exit before `knownByMs`. */
  #checkTasks(app: Application, tasks: readonly Task[], knownByMs: number): void {
    const { checker } = this.#setting;
    for (const task of tasks) {
      const label = `${app.name}/${labelOf(task)}`;
      if (task.state === "running" && (runOf(app, task)?.exitedAtMs ?? Infinity) < knownByMs) {
        checker.fail("running-is-true", `${label} shows as running, and is dead`);
      }
      if (task.state !== "succeeded" && task.state !== "failed") continue;
      // A service's own exit may cross the cancellation, and is then its outcome.
      const untruth =
        task.component === "setup" || app.isCancelled
          ? judgeOutcome(
              task,
              { timeLimitMs: null, gang: false },
              app.runs.get(labelOf(task)) ?? [],
            )
          : `is a service, and has ${task.state}`;
      if (untruth) checker.fail("outcome-is-true", `${label} ${untruth}`);
    }
  }

  #findMisdirected(app: Application, tasks: readonly Task[]): string[] {
    const live = (component: string): Run[] =>
      tasks.flatMap((task) => (task.component === component && runOf(app, task)) || []);
    const wanted = live("db").map(addressOf);
    return live("web").flatMap(({ process }) => {
      const known = (this.#files.get(process.task) ?? process.addresses)?.db?.p;
      return `${known}` === `${wanted}` ? [] : `web calls ${known}, and db is at ${wanted}`;
    });
  }
}

function addressOf({ machine, process }: Run): string {
  return `${machine}.test:${variableOf(process, "ALLOT_PORT_P")}`;
}

/** The run that the cluster says is the task's latest. */
function runOf({ runs, trait }: Application, task: Task): Run | undefined {
  // A successor that has failed counts as an attempt, though the one before it runs on.
  if (trait === "surge" && task.component === "db")
    return runs.get(labelOf(task))?.findLast((run) => addressOf(run) === task.addresses.p);
  return runs.get(labelOf(task))?.find((run) => attemptOf(run) === task.attempts);
}

/** By the cluster's own account. */
function findMissing(app: Application, tasks: readonly Task[]): string[] {
  return SERVICES.flatMap((service) => {
    const own = tasks.filter(({ component }) => component === service);
    const isUp = (task: Task): boolean =>
      task.state === "running" &&
      task.reason === null &&
      runOf(app, task)?.process.command.at(-1) === app.version;
    if (own.length === app.counts[service] && own.every(isUp)) return [];
    const states = own.map(({ state, reason }) => `${state} (${reason})`);
    return `${service} should have ${app.counts[service]} ${app.version} instances: ${states}`;
  });
}

/** By the hosts'. */
function findSurplus({ runs, counts }: Application): string[] {
  const live = [...runs.values()].flat().filter(({ exit }) => exit === null);
  return SERVICES.flatMap((service) => {
    const { length } = live.filter(({ process }) => process.command[2] === service);
    return length === counts[service]
      ? []
      : `${service} runs ${length} times, not ${counts[service]}`;
  });
}
