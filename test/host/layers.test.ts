import { existsSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { createExecutorHost } from "../../src/host/executor/executor-host.ts";
import { withAddresses } from "../../src/host/layers/addresses.ts";
import { withCheckpoints } from "../../src/host/layers/checkpoints.ts";
import { withLayer } from "../../src/host/layers/layer.ts";
import { withProbes } from "../../src/host/layers/probes.ts";
import { withLoad } from "../../src/host/monitor/load.ts";
import { serveObservations } from "../../src/host/monitor/tasks.ts";
import { address } from "../../src/protocol/address.ts";
import { CHECKPOINT_PREFIX } from "../../src/protocol/checkpoints.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger as log } from "../../src/runtime/log.ts";
import { createRequester, serveRequests } from "../../src/runtime/requests.ts";
import { collectCheckpoints } from "../../src/services/wiring/checkpoint-collector.ts";
import { freePorts } from "../support/nats-server.ts";
import { storeOver } from "../support/store.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";

function machine(wrap) {
  const dir = tempDir();
  const launcher = createExecutorHost({ dir, generation: 1, log });
  const host = wrap(launcher, dir);
  const inputs = [];
  host.attach((input) => inputs.push(input));
  const refs = [];
  const heard = (type, task) => inputs.find((input) => input.type === type && input.task === task);
  onTestFinished(async () => {
    for (const ref of refs) host.perform({ type: "signal", signal: "SIGKILL", ...ref });
    await until(() => refs.every(({ task }) => heard("gone", task)), "the tasks to go");
    await host.close();
  });
  return {
    dir,
    launcher,
    heard,
    hear: (type, task) => until(() => heard(type, task), `${type} of ${task}`),
    tell: (type, task, more = {}) => host.perform({ type, framework: "batch", task, ...more }),
    spawn(task, script, more = {}) {
      const ref = { framework: "batch", task };
      refs.push(ref);
      const command = Array.isArray(script) ? script : ["sh", "-c", script];
      const basics = {
        slot: task,
        user: userInfo().username,
        sharedEnv: {},
        env: {},
        resources: { cpus: 1000 },
      };
      host.perform({
        type: "spawn",
        process: { ...ref, ...basics, command, gpus: [], cwd: dir, append: false, ...more },
      });
    },
  };
}

test("a task that is ended while a layer prepares it never starts", async () => {
  let [finish, released] = [() => {}, 0];
  const prepare = (process) =>
    new Promise((resolve) => {
      finish = () => resolve(process);
    });
  const m = machine((inner) =>
    withLayer(inner, { concerns: () => true, prepare, release: () => released++ }),
  );
  m.spawn("t", "touch started");
  m.tell("signal", "t", { signal: "SIGTERM" });
  expect(m.heard("exited", "t").exit).toEqual({ reason: "signal", exitCode: 143 });
  finish();
  await until(() => released === 1, "the release");
  expect([
    m.launcher.pidsOf({ framework: "batch", task: "t" }),
    existsSync(join(m.dir, "started")),
  ]).toEqual([[], false]);
});

test("a checkpoint keeps files and links as they are, for a task of its own kind, until it is collected", async () => {
  const blobs = fileBlobs(tempDir());
  // A store that is slow to end its stream, as when it checks a digest.
  async function* lingering(bytes) {
    yield* bytes;
    await sleep(200);
  }
  const get = async (name) => blobs.get(name).then((bytes) => bytes && lingering(bytes));
  const m = machine((inner, dir) =>
    withCheckpoints(inner, { dir, store: storeOver({ ...blobs, get }), log }),
  );
  const save = 'cd "$ALLOT_CHECKPOINT_DIR"; mkdir d; echo 42 >d/n; ln -s /etc/passwd link; exit 75';
  m.spawn("1.1", save, { checkpoints: { by: "signal" } });
  await m.hear("gone", "1.1");
  m.tell("storeCheckpoint", "1.1");
  const { name: from } = await m.hear("checkpointStored", "1.1");
  m.spawn(
    "1.2",
    'cat "$ALLOT_CHECKPOINT_DIR/d/n" >out; readlink "$ALLOT_CHECKPOINT_DIR/link" >>out',
    { checkpoints: { by: "signal", from } },
  );
  m.spawn("1.3", "true", { checkpoints: { by: "dump", from } });
  await m.hear("gone", "1.2");
  expect(readFileSync(join(m.dir, "out"), "utf8")).toBe("42\n/etc/passwd\n");
  expect((await m.hear("exited", "1.3")).exit.reason).toBe("no-checkpoint");

  const bus = memoryBus();
  onTestFinished(
    serveRequests(bus, address("framework", "batch"), ({ names }) => ({ result: names })),
  );
  await collectCheckpoints(bus, blobs);
  expect(await blobs.list(CHECKPOINT_PREFIX)).toEqual([]);
  m.spawn("1.4", "true", { checkpoints: { by: "signal", from } });
  expect((await m.hear("exited", "1.4")).exit).toMatchObject({
    message: expect.stringContaining("no longer stores it"),
  });
});

test("a checkpoint is stored and fetched though the store is away for a moment", async () => {
  const files = fileBlobs(tempDir());
  const awayUntil = {};
  const flaky =
    (call) =>
    async (...args) => {
      awayUntil[call] ??= performance.now() + 200;
      if (performance.now() < awayUntil[call]) throw new Error("no responders");
      return files[call](...args);
    };
  const blobs = { ...files, put: flaky("put"), get: flaky("get") };
  const m = machine((inner, dir) => withCheckpoints(inner, { dir, store: storeOver(blobs), log }));
  m.spawn("1.1", 'echo 42 >"$ALLOT_CHECKPOINT_DIR/n"; exit 75', { checkpoints: { by: "signal" } });
  await m.hear("gone", "1.1");
  m.tell("storeCheckpoint", "1.1");
  const { name: from } = await m.hear("checkpointStored", "1.1");
  expect(from).not.toBeNull();
  m.spawn("1.2", 'exit $(cat "$ALLOT_CHECKPOINT_DIR/n")', { checkpoints: { by: "signal", from } });
  expect((await m.hear("exited", "1.2")).exit.exitCode).toBe(42);
});

test("a task's file of addresses is rewritten when they change", async () => {
  const m = machine((inner, dir) => withAddresses(inner, { dir }));
  m.spawn(
    "t",
    'cp "$ALLOT_ADDR_FILE" first; until grep -q new "$ALLOT_ADDR_FILE"; do sleep 0.02; done',
    { addresses: { db: { sql: ["old:1"] } } },
  );
  const first = join(m.dir, "first");
  await until(() => existsSync(first) && statSync(first).size > 0, "the first addresses");
  m.tell("readdress", "t", { addresses: { db: { sql: ["new:2"] } } });
  expect((await m.hear("exited", "t")).exit.exitCode).toBe(0);
  expect(JSON.parse(readFileSync(first, "utf8"))).toEqual({ db: { sql: ["old:1"] } });
});

test("a task is ready only once its check passes", async () => {
  const m = machine((inner, dir) => withProbes(inner, { dir, host: hostname() }));
  const [port] = await freePorts(1);
  const server = `let asked = 0; require("http").createServer((request, response) => {
    if (++asked === 3) fs.writeFileSync("warm", "");
    response.writeHead(asked >= 3 && request.url === "/up" ? 200 : 503).end();
  }).listen(${port})`;
  m.spawn("http", [process.execPath, "-e", server], { ready: { http: port, path: "/up" } });
  m.spawn("tcp", "sleep 60", { ready: { tcp: port } });
  m.spawn("command", "sleep 60", {
    ready: { command: ["sh", "-c", 'test -e "$FILE"'] },
    env: { FILE: "warm" },
  });
  m.spawn("never", "sleep 60", { ready: { command: ["false"] } });
  await m.hear("ready", "http");
  expect(existsSync(join(m.dir, "warm"))).toBe(true);
  await Promise.all([m.hear("ready", "tcp"), m.hear("ready", "command")]);
  expect(m.heard("ready", "never")).toBeUndefined();
});

describeWith("the monitor", ["ss"], () => {
  test("sees a task's CPU, memory and connections", async () => {
    const m = machine((inner) => inner);
    const bus = memoryBus();
    const server = createServer((socket) => socket.on("error", () => {}).resume()).listen(
      0,
      "127.0.0.1",
    );
    await until(() => server.address(), "a port");
    const requester = createRequester(bus, address("gateway", "test", "1"));
    const stop = serveObservations({
      bus,
      agentId: "a",
      log,
      pidsOf: (task) => m.launcher.pidsOf(task),
    });
    onTestFinished(() => void [stop(), requester.close(), server.close()]);
    const client = `net.connect(${server.address().port}, "127.0.0.1").write(Buffer.alloc(50000), () => { for (;;); })`;
    m.spawn("t", [process.execPath, "-e", client]);
    const seen = await until(async () => {
      const request = { type: "observe", framework: "batch", tasks: ["t", "unknown"] };
      const { result } = await requester.request(address("monitor", "a"), request, {
        timeoutMs: 10_000,
      });
      return result[0]?.connections[0]?.bytesSent === 50_000 && result[0].cpus > 0 && result;
    }, "the traffic");
    expect(seen).toMatchObject([
      {
        task: "t",
        connections: [{ remote: `127.0.0.1:${server.address().port}`, isInbound: false }],
      },
    ]);
    expect(seen[0].mem).toBeGreaterThan(10);

    const loads = [];
    const host = withLoad({ attach() {}, perform() {}, close: async () => {} }, 100);
    host.attach(({ load }) => loads.push(load));
    onTestFinished(() => host.close());
    await until(
      () => loads.some(({ cpus, mem }) => cpus > 0 && mem > 0),
      "the busy task to show in the load",
    );
  });
});
