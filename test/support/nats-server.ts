/** Real NATS servers for tests, on free loopback ports. */
import { spawn } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ONE_THREAD } from "../../src/runtime/nats/server-command.ts";
import { allowedWays, binaryOnPath, natsServerBinary } from "./nats-binary.ts";
import { until } from "./wait.ts";

export { natsServerBinary };

/** As the manual has it for a server of a cluster. */
export const NATS_ENV = { ...process.env, ...ONE_THREAD };

const IMAGE = process.env.ALLOT_TEST_NATS_IMAGE ?? "nats:2.10.27";

export interface NatsServer {
  readonly name: string;
  readonly url: string;
  readonly port: number;
  /** Undefined in a container, and while it is down. */
  readonly pid: number | undefined;
  /** As `kill -9` does. The store stays. */
  kill(): Promise<void>;
  /** Again, on the same port and store. */
  start(): Promise<void>;
  /** Ends it and removes its store. */
  stop(): Promise<void>;
}

export interface NatsServerOptions {
  readonly user?: string;
  readonly pass?: string;
  /** More lines for the server's configuration, and for its `jetstream` block. */
  readonly config?: string;
  readonly jetstream?: string;
  /** By default, a temporary folder. */
  readonly storeDir?: string;
  /** Runs this program, and never a container. */
  readonly binary?: string;
}

interface Running {
  readonly pid: number | undefined;
  kill(): Promise<void>;
  /** Its output, once it has ended by itself. */
  failure(): string | undefined;
}
type Launcher = (configPath: string, folders: string[]) => Promise<Running>;

/** From PATH, else in a container where an engine answers, else from Debian's package. */
export async function startNatsServer(options: NatsServerOptions = {}): Promise<NatsServer> {
  const launch = options.binary ? asProcess(options.binary) : await chooseLauncher(false);
  const [port = 0] = await freePorts(1);
  return startServer(launch, "nats", port, options);
}

/** Three servers of a version that is safe to replicate on. JetStream elects its leader afterwards. */
export async function startNatsCluster(options: NatsServerOptions = {}) {
  const launch = options.binary ? asProcess(options.binary) : await chooseLauncher(true);
  const ports = await freePorts(6);
  const routes = ports.slice(3).map((port) => `"nats://127.0.0.1:${port}"`);
  const servers = await Promise.all(
    ports.slice(0, 3).map((port, i) => {
      const cluster = `cluster { name: test, listen: "127.0.0.1:${ports[3 + i]}", routes: [${routes}] }`;
      const config = `${cluster}\n${options.config ?? ""}`;
      return startServer(launch, `nats-${i}`, port, { ...options, config });
    }),
  );
  return {
    servers,
    urls: servers.map((server) => server.url),
    stop: async () => void (await Promise.all(servers.map((server) => server.stop()))),
  };
}

async function chooseLauncher(replicated: boolean): Promise<Launcher> {
  const ways = allowedWays();
  const found = ways.includes("path") && binaryOnPath(replicated);
  if (found) return asProcess(found);
  if (ways.includes("container")) {
    try {
      const { getContainerRuntimeClient, ImageName } = await import("testcontainers");
      await (await getContainerRuntimeClient()).image.pull(ImageName.fromString(IMAGE));
      return inContainer;
    } catch (cause) {
      if (ways.length === 1) throw new Error(`no container engine has ${IMAGE}`, { cause });
    }
  }
  return asProcess(natsServerBinary({ replicated }));
}

async function startServer(
  launch: Launcher,
  name: string,
  port: number,
  options: NatsServerOptions,
): Promise<NatsServer> {
  const dir = mkdtempSync(join(tmpdir(), "allot-nats-"));
  const storeDir = options.storeDir ?? dir;
  const configPath = join(dir, "nats.conf");
  const { user, pass } = options;
  const lines = [
    `server_name: ${name}`,
    `listen: "127.0.0.1:${port}"`,
    `jetstream {\nstore_dir: ${JSON.stringify(storeDir)}\n${options.jetstream ?? ""}\n}`,
    user
      ? `authorization { user: ${JSON.stringify(user)}, password: ${JSON.stringify(pass)} }`
      : "",
    options.config ?? "",
  ];
  writeFileSync(configPath, `${lines.join("\n")}\n`, { mode: 0o600 });
  let running: Running | undefined;
  const server: NatsServer = {
    name,
    url: `nats://127.0.0.1:${port}`,
    port,
    get pid() {
      return running?.pid;
    },
    async start() {
      const started = await launch(configPath, [...new Set([dir, storeDir])]);
      running = started;
      await until(async () => started.failure() || (await greets(port)), "nats-server to listen");
      if (started.failure()) throw new Error(`nats-server did not start: ${started.failure()}`);
    },
    async kill() {
      await running?.kill();
      running = undefined;
    },
    async stop() {
      await server.kill();
      rmSync(dir, { recursive: true, force: true });
    },
  };
  await server.start().catch((error) => server.stop().then(() => Promise.reject(error)));
  return server;
}

/** The server of a folder from `allot init`. Returns a function that kills it. */
export async function startNatsIn(dir: string, port: number, binary = natsServerBinary()) {
  const started = await asProcess(binary, dir)("nats.conf", []);
  await until(async () => started.failure() || (await greets(port)), "nats-server to listen");
  if (started.failure()) throw new Error(`nats-server did not start: ${started.failure()}`);
  return started.kill;
}

function asProcess(binary: string, cwd?: string): Launcher {
  return async (configPath) => {
    // Linux shares the CPUs among sessions, and a server that starves in the tests' loses elections.
    const stdio = ["ignore", "ignore", "pipe"];
    const child = spawn(binary, ["-c", configPath], { cwd, env: NATS_ENV, stdio, detached: true });
    let output = "";
    child.stderr.on("data", (chunk) => {
      output = (output + chunk).slice(-4000);
    });
    await once(child, "spawn");
    const killNow = () => child.kill("SIGKILL");
    process.once("exit", killNow);
    const closed = once(child, "close").finally(() => process.off("exit", killNow));
    return {
      pid: child.pid,
      failure: () => (child.exitCode === null ? undefined : `exit ${child.exitCode}\n${output}`),
      async kill() {
        killNow();
        await closed;
      },
    };
  };
}

/** On the host's network, so that ports outlive a restart and a cluster's routes are on loopback. */
const inContainer: Launcher = async (configPath, folders) => {
  const { GenericContainer, Wait } = await import("testcontainers");
  class NatsContainer extends GenericContainer {
    constructor() {
      super(IMAGE);
      this.hostConfig.CgroupParent = process.env.ALLOT_TEST_CGROUP_PARENT;
    }
  }
  let output = "";
  let hasEnded = false;
  const container = await new NatsContainer()
    .withName(`allot-test-nats-${randomBytes(6).toString("hex")}`)
    .withNetworkMode("host")
    .withUser(`${process.getuid?.()}:${process.getgid?.()}`)
    .withBindMounts(folders.map((folder) => ({ source: folder, target: folder })))
    .withEnvironment(ONE_THREAD)
    .withCommand(["-c", configPath])
    .withLogConsumer((log) => {
      log.on("data", (chunk) => {
        output = (output + chunk).slice(-4000);
      });
      log.once("end", () => {
        hasEnded = true;
      });
    })
    // It says so before it opens its port for routes, and can still fail then.
    .withWaitStrategy(Wait.forLogMessage("Server is ready"))
    .start();
  return {
    pid: undefined,
    failure: () => (hasEnded ? output : undefined),
    kill: async () => void (await container.stop({ timeout: 0 })),
  };
};

function greets(port: number): Promise<boolean> {
  return new Promise<boolean>((resolve) => {
    const socket = connect(port, "127.0.0.1");
    const finish = (greeted: boolean) => {
      socket.destroy();
      resolve(greeted);
    };
    socket.once("data", (data) => finish(data.toString().startsWith("INFO")));
    socket.once("error", () => finish(false));
    socket.once("close", () => finish(false));
  });
}

/**
 * Below the ports that tasks are given, and those that the kernel gives to outgoing connections.
 * One of the latter could be taken before its server listens, even by a peer that is calling it.
 */
export async function freePorts(count: number): Promise<number[]> {
  const ports = new Set<number>();
  while (ports.size < count) {
    const port = randomInt(10_000, 20_000);
    if (!(await reserve(port))) continue;
    const listener = createServer().listen(port, "127.0.0.1");
    if (!(await once(listener, "listening").catch(() => false))) continue;
    await once(listener.close(), "close");
    ports.add(port);
  }
  return [...ports];
}

/**
 * A port looks free to other tests until its server starts, and again while that is down.
 * The kernel gives an abstract socket's name to one process, and takes it back when that ends.
 */
async function reserve(port: number): Promise<boolean> {
  const claim = createServer().listen(`\0allot-test-port-${port}`).unref();
  return Boolean(await once(claim, "listening").catch(() => false));
}
