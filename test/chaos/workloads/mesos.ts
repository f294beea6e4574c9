/** A Mesos framework, and the little that the HTTP server does between it and its scheduler. */
import type { Actor } from "../../../src/actors/actor.ts";
import type {
  Id,
  MesosCall,
  MesosEvent,
  TaskStatus,
} from "../../../src/frameworks/mesos/messages.ts";
import { createMesosScheduler } from "../../../src/frameworks/mesos/scheduler.ts";
import type { MesosScheduler } from "../../../src/frameworks/mesos/state.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_SETTLE_MS } from "../users.ts";
import { type Outcome, OwnWork } from "./own-work.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

const NAME = "mesos-1";
const CPUS = { name: "cpus", type: "SCALAR", scalar: { value: 0.5 } };
const LIVE_STATES = ["TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING"];
const MAX_CALL_MS = 300;
const RECONCILE_MS = 4000;

interface ShownOffer {
  readonly id: Id;
  readonly agent_id: Id;
  readonly resources: readonly { name: string; scalar?: { value: number } }[];
}

/** One subscription, as its client sees it. */
interface Stream {
  readonly state: MesosScheduler;
  /** By task, the update that it has yet to acknowledge. */
  readonly unacknowledged: Map<string, TaskStatus>;
}

function outcomeOf({ state, reason }: TaskStatus): Outcome | undefined {
  // Mesos's TASK_UNKNOWN ends nothing. The framework asks again, and sooner or later names the agent.
  if (LIVE_STATES.includes(state) || state === "TASK_UNKNOWN") return undefined;
  if (state === "TASK_FINISHED") return "succeeded";
  if (state === "TASK_FAILED") return "failed";
  if (state === "TASK_KILLED") return "killed";
  if (reason === "REASON_RECONCILIATION") return "unknown";
  return state === "TASK_DROPPED" || reason === "REASON_CONTAINER_PREEMPTED" ? "returned" : "lost";
}

export class MesosFramework implements Workload {
  readonly #setting: Setting;
  readonly #work: OwnWork;
  readonly #agentOf = new Map<string, Id>();
  #stream: Stream | undefined;

  constructor(setting: Setting) {
    const { cluster, users, random } = setting;
    this.#setting = setting;
    this.#work = new OwnWork("mesos", setting, (id) =>
      // Late enough not to overtake the task's ACCEPT.
      cluster.agenda.after(MAX_CALL_MS, () => this.#call({ type: "KILL", kill: this.#nameOf(id) })),
    );
    cluster.start({ name: NAME, create: (instance) => this.#subscribe(instance) });
    // It hangs up at times. Like any process that exits, it is then started again.
    for (let left = random.int(0, 2); left > 0; left--) {
      users.after(random.int(0, STORM_MS), () => cluster.process(NAME).deliver({ type: "stop" }));
    }
  }

  planOf(process: ProcessSpec): PlannedTask | undefined {
    return this.#work.planOf(process);
  }

  finish(): void {
    this.#work.finish();
    this.#call({ type: "SUPPRESS" });
    this.#setting.users.expect("outcome-is-heard", MAX_SETTLE_MS, () =>
      [...(this.#stream?.state.tasks.keys() ?? [])].map((id) => `${id} is never forgotten`),
    );
  }

  /** A crash is that of its master: the next one knows nothing of its tasks. */
  #subscribe(instance: string): Actor<unknown> {
    const { cluster, tamper } = this.#setting;
    const hasHungUp = this.#stream && cluster.process(NAME).status === "exited";
    const capabilities = [{ type: "PARTITION_AWARE" }, { type: "TASK_KILLING_STATE" }];
    const { role } = this.#work;
    const info = { user: "", name: "own", role, roles: [], failover_timeout: 3600, capabilities };
    const actor = tamper(
      createMesosScheduler({
        id: "own",
        instance,
        owner: { user: "di", admin: true, roles: [] },
        subscribe: { framework_info: info, suppressed_roles: [] },
        uuidPrefix: instance,
        earlier: hasHungUp ? this.#stream?.state : undefined,
      }),
    );
    const stream = { state: actor.state, unacknowledged: new Map() };
    this.#stream = stream;
    const step: typeof actor.step = (state, inputs, time) => {
      const effects = actor.step(state, inputs, time);
      state.changes.length = 0;
      for (const event of state.events.splice(0)) if (!state.leaving) this.#hear(stream, event);
      return effects;
    };
    return { ...actor, step };
  }

  /** Calls overtake each other, and one is lost if its subscription ends first. */
  #call(call: MesosCall, stream = this.#stream): void {
    const { cluster, random } = this.#setting;
    const take = (agents: string[]): void => {
      if (stream !== this.#stream || stream?.state.subscription.state !== "subscribed") return;
      stream.state.calls.push({ call, agents: new Set(agents) });
      cluster.process(NAME).wake();
    };
    cluster.agenda.after(random.int(1, random.pick([5, 5, MAX_CALL_MS])), () => {
      if (call.type !== "KILL" && call.type !== "RECONCILE") return take([]);
      cluster.client.send({ type: "listAgents", limit: MAX_PAGE }, (answer) => {
        if ("result" in answer)
          take(answer.result.flatMap(({ id, state }) => (state === "lost" ? [] : id)));
      });
    });
  }

  #nameOf(id: string): { task_id: Id; agent_id?: Id } {
    const agent = this.#agentOf.get(id);
    return {
      task_id: { value: id },
      ...(agent && this.#setting.random.chance(0.7) && { agent_id: agent }),
    };
  }

  /** As Mesos advises: the tasks from before this subscription, until each is accounted for. */
  #reconcile(stream: Stream, ids: readonly string[]): void {
    const left = this.#work.unsettled.filter((id) => ids.includes(id));
    if (stream !== this.#stream || left.length === 0) return;
    this.#call({ type: "RECONCILE", reconcile: { tasks: left.map((id) => this.#nameOf(id)) } });
    this.#setting.cluster.agenda.after(RECONCILE_MS, () => this.#reconcile(stream, left));
  }

  #hear(stream: Stream, event: MesosEvent): void {
    if (event.type === "SUBSCRIBED") this.#reconcile(stream, this.#work.unsettled);
    if (event.type === "UPDATE") this.#takeUpdate(stream, event.update.status);
    if (event.type !== "OFFERS") return;
    for (const offer of event.offers.offers) this.#takeOffer(offer as ShownOffer);
  }

  #takeOffer({ id, agent_id, resources }: ShownOffer): void {
    const cpus = resources.find(({ name }) => name === "cpus")?.scalar?.value ?? 0;
    const count = Math.min(this.#work.waiting, Math.floor(cpus / CPUS.scalar.value), 2);
    const task_infos = Array.from({ length: count }, () => {
      const name = this.#work.launch();
      this.#agentOf.set(name, agent_id);
      const command = { value: "own", uris: [], arguments: [] };
      const kill_policy = { grace_period: { nanoseconds: 3e8 } };
      return {
        name,
        task_id: { value: name },
        agent_id,
        resources: [CPUS],
        limits: [],
        command,
        kill_policy,
      };
    });
    const operations = [{ type: "LAUNCH", launch: { task_infos } }];
    const filters = { refuse_seconds: count > 0 ? 0.5 : 3 };
    this.#call({ type: "ACCEPT", accept: { offer_ids: [id], operations, filters } });
  }

  #takeUpdate(stream: Stream, status: TaskStatus): void {
    const { task_id, agent_id, uuid, state, message = "" } = status;
    const outcome = outcomeOf(status);
    const exitCode = /^Command exited with status (\d+)/.exec(message)?.[1];
    // What RECONCILE repeats of a known task has no details, and the update itself is to follow.
    const isRepeat = status.reason === "REASON_RECONCILIATION" && outcome !== "unknown";
    if (outcome && !isRepeat)
      this.#work.heard(task_id.value, outcome, exitCode ? Number(exitCode) : null);
    if (uuid === undefined || agent_id === undefined) return;
    const before = stream.unacknowledged.get(task_id.value);
    if (before !== undefined && before.uuid !== uuid) {
      const problem = `${state} of ${task_id.value} came before ${before.state} was acknowledged`;
      this.#setting.checker.fail("updates-in-order", problem);
    }
    stream.unacknowledged.set(task_id.value, status);
    this.#setting.cluster.agenda.after(this.#setting.random.pick([1, 1, 1000]), () => {
      if (stream.unacknowledged.get(task_id.value) === status)
        stream.unacknowledged.delete(task_id.value);
      this.#call({ type: "ACKNOWLEDGE", acknowledge: { agent_id, task_id, uuid } }, stream);
    });
  }
}
