/** Work from the library's scheduler and from a Mesos framework. Each counts as one job in the check. */
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import type { Id, TaskStatus } from "../../src/frameworks/mesos/messages.ts";
import { connect } from "../../src/library/cluster.ts";
import type { Acknowledged, Outcome, Recorded } from "./check.ts";
import type { Testbed } from "./testbed.ts";
import { SCRIPT } from "./work.ts";

const NAP_SECONDS = 2;
/** The tasks that each framework keeps running. */
const WIDTH = 2;
const FAILOVER_SECONDS = 3600;
/** Heartbeats come every 5 s. */
const SILENCE_MS = 8000;
const RETRY_MS = 250;

/** Tasks with the indices 0, 1 and so on. Each has one attempt, and the first outcome counts. */
export class FrameworkTasks {
  readonly name: string;
  readonly tasks: Outcome[] = [];
  isLaunching = true;
  readonly #record: string;

  constructor(name: string, record: string) {
    this.name = name;
    this.#record = record;
  }

  get unended(): Outcome[] {
    return this.tasks.filter(({ state }) => state === "pending");
  }

  get wanted(): number {
    return this.isLaunching ? WIDTH - this.unended.length : 0;
  }

  get job(): Acknowledged & { recorded: Recorded } {
    const { name, tasks } = this;
    const shape = { tasks: tasks.length, napSeconds: NAP_SECONDS, retries: 0, gang: false };
    return { id: name, name, ...shape, recorded: { id: name, name, tasks } };
  }

  launch(agent: string): { id: string; command: string } {
    const index = this.tasks.length;
    this.tasks.push({ index, state: "pending", attempts: 1, exitCode: null, reason: null, agent });
    const identity = `ALLOT_JOB_ID=${this.name} ALLOT_TASK_INDEX=${index} ALLOT_ATTEMPT=1`;
    const command = `${identity} NAP=${NAP_SECONDS} RECORD='${this.#record}'${SCRIPT}`;
    return { id: `${index}`, command };
  }

  end(id: string, outcome: Pick<Outcome, "state" | "reason" | "exitCode">): void {
    const task = this.tasks[Number(id)];
    if (task?.state === "pending") Object.assign(task, outcome);
  }
}

/** Returns a function that stops it. */
export async function runLibrary(bed: Testbed, work: FrameworkTasks): Promise<() => Promise<void>> {
  const cluster = await connect({ url: bed.urls.join(","), token: bed.token, ca: bed.ca });
  const resources = { cpus: 1 };
  const demand = () => ({ id: "work", resources, count: work.wanted });
  const driver = await cluster.framework(
    { name: work.name, failoverTimeout: `${FAILOVER_SECONDS}s` },
    {
      registered: (_, driver) => driver.demand(demand()),
      offers(offers, driver) {
        for (const { id, agent } of offers)
          driver.accept(id, work.wanted > 0 ? [{ ...work.launch(agent), resources }] : []);
        driver.demand(demand());
      },
      taskUpdate({ taskId, state, reason, exitCode }, driver) {
        if (state !== "running") work.end(taskId, { state, reason, exitCode });
        driver.demand(demand());
      },
    },
  );
  return async () => {
    await driver.stop();
    await cluster.close();
  };
}

interface MesosOffer {
  readonly id: Id;
  readonly agent_id: Id;
  readonly attributes: readonly { name: string; text: { value: string } }[];
}

interface StreamEvent {
  readonly type: string;
  readonly offers?: { offers: MesosOffer[] };
  readonly update?: { status: TaskStatus };
}

/** It tries each master in turn, and subscribes again whenever anything fails. */
export class MesosClient {
  readonly #bed: Testbed;
  readonly #work: FrameworkTasks;
  readonly #agents = new Map<string, Id>();
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;

  constructor(bed: Testbed, work: FrameworkTasks) {
    this.#bed = bed;
    this.#work = work;
    this.#running = this.#run();
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#running;
  }

  async #run(): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      for (const url of this.#bed.mesosUrls) await this.#subscribe(url).catch(() => {});
      await sleep(RETRY_MS);
    }
  }

  #post(url: string, call: object, headers = {}): Promise<IncomingMessage> {
    const { ca, token } = this.#bed;
    const options = {
      ...{ method: "POST", ca, auth: `any:${token}`, agent: false, timeout: SILENCE_MS },
      headers: { "Content-Type": "application/json", ...headers },
      signal: this.#stopping.signal,
    };
    return new Promise((resolve, reject) => {
      const sent = request(`${url}/api/v1/scheduler`, options, resolve);
      sent.on("error", reject).on("timeout", () => sent.destroy());
      sent.end(JSON.stringify({ ...call, framework_id: { value: this.#work.name } }));
    });
  }

  async #subscribe(url: string): Promise<void> {
    const { name } = this.#work;
    const info = { user: "", name, id: { value: name }, failover_timeout: FAILOVER_SECONDS };
    const stream = await this.#post(url, {
      type: "SUBSCRIBE",
      subscribe: { framework_info: info },
    });
    if (stream.statusCode !== 200) return void stream.destroy();
    const headers = { "Mesos-Stream-Id": stream.headers["mesos-stream-id"] };
    let unread = "";
    for await (const chunk of stream.setEncoding("ascii")) {
      unread += chunk;
      for (let at = unread.indexOf("\n"); at >= 0; at = unread.indexOf("\n")) {
        const end = at + 1 + Number(unread.slice(0, at));
        if (unread.length < end) break;
        for (const call of this.#answer(JSON.parse(unread.slice(at + 1, end)))) {
          const { statusCode } = (await this.#post(url, call, headers)).resume();
          if (statusCode !== 202) return;
        }
        unread = unread.slice(end);
      }
    }
  }

  *#answer({ type, offers, update }: StreamEvent): Generator<object> {
    if (type === "SUBSCRIBED") {
      const tasks = this.#work.unended.map(({ index }) => ({
        task_id: { value: `${index}` },
        agent_id: this.#agents.get(`${index}`),
      }));
      yield { type: "RECONCILE", reconcile: { tasks } };
    }
    for (const offer of offers?.offers ?? []) yield { type: "ACCEPT", accept: this.#accept(offer) };
    if (update === undefined) return;
    const { task_id, agent_id, uuid, state, message = "" } = update.status;
    const code = /^Command exited with status (\d+)/.exec(message)?.[1];
    if (code !== undefined) {
      const ended = state === "TASK_FINISHED" ? "succeeded" : "failed";
      this.#work.end(task_id.value, { state: ended, reason: "exit", exitCode: Number(code) });
    } else if (state === "TASK_LOST") {
      this.#work.end(task_id.value, { state: "lost", reason: message, exitCode: null });
    }
    if (uuid) yield { type: "ACKNOWLEDGE", acknowledge: { task_id, agent_id, uuid } };
  }

  #accept({ id, agent_id, attributes }: MesosOffer): object {
    const agent = attributes.find(({ name }) => name === "name")?.text.value ?? "";
    const task_infos = (this.#work.wanted > 0 ? [this.#work.launch(agent)] : []).map((task) => {
      this.#agents.set(task.id, agent_id);
      const resources = [{ name: "cpus", type: "SCALAR", scalar: { value: 1 } }];
      const command = { value: task.command };
      return { name: task.id, task_id: { value: task.id }, agent_id, resources, command };
    });
    const operations = [{ type: "LAUNCH", launch: { task_infos } }];
    return { offer_ids: [id], operations, filters: { refuse_seconds: NAP_SECONDS } };
  }
}
