import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createRequire } from "node:module";
import protobuf from "protobufjs";
import { onTestFinished } from "vitest";
import { until } from "../support/wait.ts";

// Mesos's own descriptors, as the client package ships them, so that ours are not checked by ours.
const theirs = new protobuf.Root();
for (const name of ["mesos", "scheduler"]) {
  const path = createRequire(import.meta.url).resolve(`mesos-framework/proto/0.28.2/${name}.proto`);
  protobuf.parse(readFileSync(path, "utf8").replaceAll("slave_id", "agent_id"), theirs, {
    keepCase: true,
  });
}

export const ENCODINGS = {
  json: {
    type: "application/json",
    encode: (call) => JSON.stringify(call),
    decode: (bytes) => JSON.parse(`${bytes}`),
  },
  protobuf: {
    type: "application/x-protobuf",
    encode(call) {
      const Call = theirs.lookupType("scheduler.Call");
      return Call.encode(Call.fromObject(call)).finish();
    },
    decode(bytes) {
      const Event = theirs.lookupType("scheduler.Event");
      return Event.toObject(Event.decode(bytes), { enums: String, longs: Number, bytes: String });
    },
  },
};

export const scalar = (name, value) => ({ name, type: "SCALAR", scalar: { value } });

/** A scheduler that does only what a test tells it to. */
export class Scheduler {
  events = [];
  hasEnded = false;
  acknowledges = true;

  constructor(url, token, encoding = ENCODINGS.json) {
    Object.assign(this, { url, token, encoding });
  }

  post(call, headers = {}) {
    const { type, encode } = this.encoding;
    const options = {
      method: "POST",
      auth: `any:${this.token}`,
      headers: { "Content-Type": type, Accept: type, ...headers },
    };
    return new Promise((resolve, reject) => {
      request(`${this.url}/api/v1/scheduler`, options, resolve)
        .on("error", reject)
        .end(encode(call));
    });
  }

  /** Follows redirects, and waits for a leader. Returns the first event. */
  async subscribe(info = {}) {
    const id = this.id && { value: this.id };
    const call = {
      type: "SUBSCRIBE",
      framework_id: id,
      subscribe: { framework_info: { user: "", name: "test é", id, ...info } },
    };
    const response = await until(async () => {
      const answer = await this.post(call);
      if (answer.statusCode === 307) this.url = new URL(answer.headers.location, this.url).origin;
      return answer.statusCode === 200 ? answer : void answer.resume();
    }, "a subscription");
    Object.assign(this, {
      response,
      streamId: response.headers["mesos-stream-id"],
      events: [],
      hasEnded: false,
    });
    onTestFinished(() => void response.destroy());
    const { events } = this;
    let unread = Buffer.alloc(0);
    response
      .on("error", () => {})
      .on("close", () => Object.assign(this, this.response === response && { hasEnded: true }));
    response.on("data", (chunk) => {
      unread = Buffer.concat([unread, chunk]);
      for (let at = unread.indexOf(10); at >= 0; at = unread.indexOf(10)) {
        const end = at + 1 + Number(`${unread.subarray(0, at)}`);
        if (unread.length < end) break;
        const event = this.encoding.decode(unread.subarray(at + 1, end));
        unread = unread.subarray(end);
        events.push(event);
        this.id ??= event.subscribed?.framework_id.value;
        if (event.update?.status.uuid && this.acknowledges)
          this.acknowledge(event.update.status).catch(() => {});
      }
    });
    return until(() => events[0], "the first event");
  }

  async call(type, payload) {
    const call = { type, framework_id: { value: this.id }, [type.toLowerCase()]: payload };
    return (await this.post(call, { "Mesos-Stream-Id": this.streamId })).resume().statusCode;
  }

  acknowledge({ agent_id, task_id, uuid }) {
    return this.call("ACKNOWLEDGE", { agent_id, task_id, uuid });
  }

  /** The next that it has neither used nor lost. */
  offer() {
    return until(() => {
      const rescinded = this.events.map(({ rescind }) => rescind?.offer_id.value);
      const offers = this.events.flatMap(({ offers }) => offers?.offers ?? []);
      const offer = offers.find(({ id, used }) => !used && !rescinded.includes(id.value));
      return offer && Object.assign(offer, { used: true });
    }, "an offer");
  }

  /** `tasks` are commands, or parts of a TaskInfo, by id. */
  launch(offers, tasks, filters = { refuse_seconds: 0 }) {
    const [{ agent_id }] = offers;
    const task_infos = Object.entries(tasks).map(([id, task]) => ({
      ...{
        name: id,
        task_id: { value: id },
        agent_id,
        resources: [scalar("cpus", 0.25), scalar("disk", 10)],
      },
      ...(typeof task === "string" ? { command: { value: task } } : task),
    }));
    return this.call("ACCEPT", {
      offer_ids: offers.map(({ id }) => id),
      operations: [{ type: "LAUNCH", launch: { task_infos } }],
      filters,
    });
  }

  statuses(task) {
    return this.events.flatMap(({ update }) =>
      update?.status.task_id.value === task ? update.status : [],
    );
  }

  status(task, state, more = () => true) {
    return until(
      () => this.statuses(task).find((status) => status.state === state && more(status)),
      `${state} of ${task}`,
    );
  }
}
