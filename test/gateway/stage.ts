/** Real gateways and clients, with scripted peers on the bus, for orders that a cluster rarely shows. */
import { EventEmitter, once } from "node:events";
import { onTestFinished } from "vitest";
import { Api } from "../../src/client/api.ts";
import { hashOf } from "../../src/gateway/access/auth.ts";
import { openKeyring } from "../../src/gateway/access/keyring.ts";
import { startGateway } from "../../src/gateway/gateway.ts";
import { address, LEADER } from "../../src/protocol/address.ts";
import { idOf } from "../../src/protocol/tokens.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { NO_LEASE } from "../../src/runtime/lease-format.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { serveRequests } from "../../src/runtime/requests.ts";

const CREDENTIALS = ["root", "ann", "bob"].map((user) => {
  const hash = hashOf(`${user}-token`);
  return {
    hash,
    token: idOf(hash),
    user,
    roles: user === "ann" ? ["lab"] : [],
    admin: user === "root",
  };
});

const USUAL = {
  enrolOwner: () => ({}),
  syncTokens: () => ({ epoch: 1, revision: 1, credentials: CREDENTIALS }),
  listImages: () => [],
  recordAudit: () => ({}),
  showJob: ({ job }) => jobView({ id: job === "last" ? "1" : job }),
};

export function jobView(fields = {}, tasks = 1) {
  const component = { command: ["true"], resources: { cpus: 1 }, gang: false, timeLimitMs: null };
  return {
    id: "1",
    name: "true",
    user: "ann",
    role: "ann",
    state: "running",
    submittedAt: "2026-01-01T00:00:00.000Z",
    startedAt: null,
    components: [{ name: "main", tasks, ...component }],
    ...fields,
  };
}

/** `handlers` answer requests by type, with a result or `{ refusal }`. */
export async function stage(handlers = {}, { gateways = 1, ...options } = {}) {
  const bus = memoryBus();
  const requests = [];
  const serve = async (request, context) => {
    if (request.type !== "overview") requests.push(request);
    const result = (await (handlers[request.type] ?? USUAL[request.type])?.(request, context)) ?? {
      refusal: { code: "conflict", message: "not scripted" },
    };
    return result.refusal ? result : { result };
  };
  const peers = [
    LEADER,
    address("framework", "batch"),
    address("logs", "a"),
    address("input", "a"),
  ];
  const stops = peers.map((peer) => serveRequests(bus, peer, serve));
  let instances = 0;
  const start = async (port = 0, startApi = startGateway) => {
    const master = { bus, name: "master-1", instance: String(instances++), log: silentLogger };
    const owner = { token: "root-token", user: "root" };
    const keyring = openKeyring({ ...master, owner, lease: { read: async () => NO_LEASE } });
    const gateway = await startApi({
      ...master,
      keyring,
      host: "127.0.0.1",
      port,
      describe: () => ({ bus: "embedded" }),
      ...options,
    });
    stops.push(gateway.close, () => keyring.close());
    return gateway;
  };
  const started = await Promise.all(Array.from({ length: gateways }, () => start()));
  const urls = started.map(({ url }) => url);
  const api = new Api({ urls, token: "root-token" });
  onTestFinished(async () => {
    api.close();
    for (const stop of stops) await stop();
  });
  return {
    bus,
    api,
    urls,
    gateways: started,
    start,
    sent: (type) => requests.filter((request) => request.type === type),
    async restart(at) {
      await started[at].close();
      started[at] = await start(Number(new URL(urls[at]).port));
    },
    http: (method, path, { token = "root-token", headers = {}, ...init } = {}) =>
      fetch(urls[0] + path, {
        method,
        headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
        ...init,
      }),
  };
}

/** A job whose tasks start, write and end when the test says so. */
export function scriptedJob(tasks) {
  const changes = new EventEmitter().setMaxListeners(0);
  const job = jobView({}, tasks);
  const files = new Map();
  const running = new Map();
  const ended = [];
  let version = 0;
  const changed = () => {
    version++;
    changes.emit("list");
  };
  const file = (index, stream) => files.get(`t${index}/${stream}`) ?? Buffer.alloc(0);
  return {
    files,
    start(index, agentId = "a") {
      const where = { agent: agentId, agentId, stdoutBytes: null, stderrBytes: null };
      running.set(index, { id: `t${index}`, component: "main", index, attempt: 1, ...where });
      changed();
    },
    write(index, data, stream = "stdout") {
      files.set(`t${index}/${stream}`, Buffer.concat([file(index, stream), Buffer.from(data)]));
      changes.emit(`t${index}/${stream}`);
    },
    end(index) {
      const [stdoutBytes, stderrBytes] = ["stdout", "stderr"].map((s) => file(index, s).length);
      if (stdoutBytes + stderrBytes > 0) {
        ended.push({ ...running.get(index), stdoutBytes, stderrBytes });
      }
      running.delete(index);
      if (--tasks === 0) job.state = "succeeded";
      changed();
    },
    handlers: {
      async listAttempts({ cursor, version: known, waitMs }, { signal }) {
        if (waitMs && known === version) await once(changes, "list", { signal });
        // Short pages, so that a few tasks are enough to need several.
        const page = ended.slice(cursor, cursor + 3);
        const next = cursor + page.length;
        const more = next < ended.length;
        const lists = { ended: page, running: [...running.values()] };
        return { job: { ...job }, ...lists, cursor: next, more, version };
      },
      async readLog({ task, stream, offset, maxBytes, waitMs }, { signal }) {
        const key = `${task}/${stream}`;
        if (waitMs && (files.get(key)?.length ?? 0) <= offset) await once(changes, key, { signal });
        const bytes = files.get(key) ?? Buffer.alloc(0);
        return { bytes: bytes.subarray(offset, offset + maxBytes), size: bytes.length };
      },
    },
  };
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
