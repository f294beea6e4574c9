/** Takes a cluster from one master to three, by the chart `growth`. */
import { once } from "node:events";
import { existsSync, renameSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { replaceFileSync } from "../../runtime/files.ts";
import { messageOf } from "../../runtime/log.ts";
import { checkReplicas, FIRST_SAFE_TO_REPLICATE } from "../../runtime/nats/connection.ts";
import { writeMasterList } from "../../runtime/nats/masters.ts";
import { type ActionOf, advance } from "../../statecharts/chart.ts";
import { growthChart } from "../../statecharts/growth.ts";
import { stopServices } from "../local/down.ts";
import { findNatsServer, isAtLeast } from "../local/nats-server.ts";
import { Startup } from "../local/startup.ts";
import { ServiceError } from "../settings/options.ts";
import { privateFolder, requireCluster } from "../state/folder.ts";
import { listenAddress, natsServersOf, routePassword } from "../state/masters.ts";
import { runningServices, signal, waitForExit, withLock } from "../state/processes.ts";
import { isRotating } from "../trust/key-files.ts";
import { SERVICE_STOP_MS } from "../wiring/stopping.ts";
import { CLUSTER_STORE, clustered, isClustered, readConfiguration } from "./configuration.ts";
import { type Known, noteMasters } from "./known.ts";
import { checkNewHosts, type Machine, requireHead, writeMachine } from "./machines.ts";
import { checkRoom, copyStore, ELECTIONS_MS, readyCluster, using } from "./move.ts";
import { growthFolder, type Plan, readPlan, writePlan } from "./plan.ts";
import { connectOwner, type PrivateServer, patiently, startPrivateServer } from "./servers.ts";

/** For a server that has only just been started. */
const ANSWER_MS = 5000;
const OLD_STORE = "before-grow";

export interface GrowOptions {
  readonly hosts: readonly string[];
  readonly routePort: number;
}

export type Growth =
  | { readonly state: "prepared"; readonly machines: readonly Machine[] }
  | {
      readonly state: "grown";
      readonly urls: readonly string[];
      /** The single server's store, which is no longer used. */
      readonly oldStore: string | null;
      /** Whether this machine's services are left for the admin to start. */
      readonly isStopped: boolean;
    };

interface Run {
  readonly dir: string;
  readonly known: Known;
  readonly plan: Plan;
  readonly machines: Machine[];
  /** This machine's server, as one of the three. */
  member?: PrivateServer;
  /** Ends what the run has started, the latest first. */
  readonly undo: (() => Promise<unknown>)[];
}

export function grow(dir: string, options: GrowOptions): Promise<Growth> {
  requireHead(dir);
  return withLock(dir, "operation", async () => {
    const known = requireHead(dir);
    const stored = readPlan(dir);
    const hasSwitched = isClustered(readConfiguration(dir));
    if (hasSwitched) checkSame(dir, stored?.hosts ?? known.hosts, options.hosts, stored);
    if (hasSwitched && !stored) return grown(dir);
    const plan = hasSwitched && stored ? stored : planOf(dir, known, options, stored);
    const hasFolders =
      String(stored?.hosts) === String(plan.hosts) && stored?.routePort === plan.routePort;
    const run: Run = { dir, known, plan, machines: [], undo: [] };
    const growth = { state: growthChart.initial, hasSwitched, hasFolders };
    try {
      let actions = advance(growthChart, growth, { type: "run" });
      for (; actions.length > 0; actions = advance(growthChart, growth, { type: "done" })) {
        for (const action of actions) await STEPS[action](run);
      }
    } catch (error) {
      throw await afterFailure(run, error);
    }
    return growth.state === "grown" ? grown(dir) : { state: "prepared", machines: run.machines };
  });
}

function checkSame(dir: string, hosts: readonly string[], named: readonly string[], plan?: Plan) {
  if (plan && hosts[0] !== requireCluster(dir).host) {
    throw new ServiceError("usage", `The cluster's state is on ${hosts[0]}: run this there.`);
  }
  if (named.every((host) => hosts.includes(host))) return;
  throw new ServiceError(
    "usage",
    `The cluster has its three masters, on ${hosts.join(", ")}. To put a new machine in the place ` +
      'of a dead one, run "allot grow --replace OLD --host NEW".',
  );
}

function planOf(dir: string, known: Known, options: GrowOptions, stored?: Plan): Plan {
  const { routePort } = options;
  const head = requireCluster(dir).host ?? "";
  const others = options.hosts.filter((host) => host !== head);
  if (others.length !== 2) {
    const problem = `name two machines besides ${head}, not ${others.length}`;
    throw new ServiceError("usage", `--host: ${problem}. A cluster has one master or three.`);
  }
  if (routePort === known.port || routePort === known.natsPort) {
    throw new ServiceError("usage", `--route-port: the cluster already uses ${routePort}.`);
  }
  const isSame = others.every((host) => stored?.hosts.includes(host)) && new Set(others).size > 1;
  const hosts = stored && isSame ? stored.hosts : [head, ...others];
  checkNewHosts(hosts);
  // A replacement is allowed meanwhile, as a rotation cannot end without it.
  if (isRotating(dir)) {
    throw new ServiceError(
      "usage",
      'A key is half rotated. Finish that with "allot rotate" first.',
    );
  }
  return { ...stored, hosts, routePort };
}

function grown(dir: string): Growth {
  const oldStore = join(dir, OLD_STORE);
  return {
    state: "grown",
    urls: Object.values(requireCluster(dir).gateways),
    oldStore: existsSync(oldStore) ? oldStore : null,
    isStopped: !runningServices(dir).some(({ kind }) => kind === "master"),
  };
}

function nextConfiguration({ dir, known, plan }: Run): string {
  const password = routePassword(known.access.secret ?? "");
  return clustered(readConfiguration(dir), { ...plan, password });
}

function requireNatsServer(): string {
  const binary = findNatsServer();
  if (binary && isAtLeast(binary, FIRST_SAFE_TO_REPLICATE)) return binary;
  throw new ServiceError(
    "usage",
    `Three masters need nats-server ${FIRST_SAFE_TO_REPLICATE} or later on each machine, and ` +
      `${binary ? `${binary} is older` : "there is none on PATH"}. Install it; the one that runs may go on.`,
  );
}

async function release(run: Run): Promise<void> {
  for (const undo of run.undo.splice(0).reverse()) await undo();
}

async function writeFolders(run: Run): Promise<void> {
  const { dir, plan } = run;
  const configuration = nextConfiguration(run);
  for (const stale of [growthFolder(dir), join(dir, CLUSTER_STORE)]) {
    rmSync(stale, { recursive: true, force: true });
  }
  for (const host of plan.hosts.slice(1)) {
    run.machines.push(await writeMachine(dir, { host, hosts: plan.hosts, configuration, plan }));
  }
  writePlan(dir, plan);
}

/** While the cluster works on: whatever can be found wrong is found before it pauses. */
async function meetNewServers(run: Run): Promise<void> {
  const { dir, plan, known } = run;
  const binary = requireNatsServer();
  for (const host of plan.hosts.slice(1)) {
    const connect = () => connectOwner(dir, natsServersOf([host], known.natsPort));
    await using(patiently(ANSWER_MS, connect), async (server) => checkReplicas(server, 3)).catch(
      (error: unknown) => {
        const folder = join(growthFolder(dir), host);
        throw new Error(
          `${host} must run nats-server from a copy of ${folder}: ${messageOf(error)}`,
        );
      },
    );
  }
  const configuration = join(growthFolder(dir), "nats.conf");
  replaceFileSync(configuration, nextConfiguration(run));
  run.member = await startPrivateServer(dir, binary, configuration);
  run.undo.push(run.member.stop);
  await readyCluster(dir, run.member.url, plan.routePort);
  checkRoom(dir);
}

/** Agents and their tasks run on. Holding NATS's port keeps anyone from serving the old store. */
async function pause({ dir, plan, known, undo }: Run): Promise<void> {
  const running = (...kinds: string[]) =>
    runningServices(dir).filter(({ kind }) => kinds.includes(kind));
  const servers = running("nats");
  if (servers.length > 0) {
    plan.restarts = true;
    writePlan(dir, plan);
    await stopServices(running("framework"));
    await stopServices(running("master"));
    for (const server of servers) signal(server, "SIGINT");
    await waitForExit(servers, SERVICE_STOP_MS);
  }
  const port = createServer((socket) => socket.destroy());
  port.listen(known.natsPort, listenAddress(plan.hosts[0] ?? ""));
  const isFree = await once(port, "listening").then(
    () => true,
    () => false,
  );
  if (isFree) undo.push(() => once(port.close(), "close"));
  if (isFree && running("master", "framework").length === 0) return;
  throw new ServiceError(
    "usage",
    "The new machines are ready. Now stop this machine's master, its batch framework and its " +
      "nats-server, run this again, and start them. Agents and tasks run on meanwhile.",
  );
}

async function copyStreams({ dir, member }: Run): Promise<void> {
  const single = await startPrivateServer(dir, requireNatsServer(), join(dir, "nats.conf"));
  await copyStore(dir, single.url, member?.url ?? "").finally(single.stop);
}

function switchStore(run: Run): Promise<void> {
  const { dir } = run;
  return withLock(dir, "files", () =>
    replaceFileSync(join(dir, "nats.conf"), nextConfiguration(run)),
  );
}

/** The new machines' services have been waiting for this list. */
async function announceMasters({ dir, plan, known }: Run): Promise<void> {
  await noteMasters(dir, plan.hosts);
  await patiently(ELECTIONS_MS, () =>
    using(connectOwner(dir, natsServersOf(plan.hosts.slice(1), known.natsPort)), (cluster) =>
      writeMasterList(cluster, plan.hosts),
    ),
  );
}

async function resumeServices(run: Run): Promise<void> {
  const { dir } = run;
  const oldStore = join(dir, "nats", "jetstream");
  if (existsSync(oldStore)) renameSync(oldStore, join(privateFolder(dir, OLD_STORE), "jetstream"));
  await release(run);
  await restart(run);
  rmSync(growthFolder(dir), { recursive: true, force: true });
}

const STEPS: Record<ActionOf<typeof growthChart>, (run: Run) => Promise<void>> = {
  writeFolders,
  meetNewServers,
  stopServices: pause,
  copyStreams,
  switchStore,
  announceMasters,
  resumeServices,
};

async function restart({ dir, plan }: Run): Promise<void> {
  if (!plan.restarts) return;
  const startup = new Startup(dir);
  try {
    await startup.nats();
    startup.start("master", ["master-1"]);
    startup.start("framework", ["batch"]);
    await startup.ready();
  } finally {
    startup.release();
  }
}

/** The services that it stopped go on, from whichever store counts. */
async function afterFailure(run: Run, error: unknown): Promise<ServiceError> {
  await release(run);
  const stopped = await restart(run).then(
    () => "",
    (failure: unknown) => ` Its services are down: ${messageOf(failure)}`,
  );
  if (error instanceof ServiceError) return new ServiceError(error.code, error.message + stopped);
  const state = isClustered(readConfiguration(run.dir))
    ? "The cluster's state is on all three machines"
    : "The cluster is as it was";
  const problem = messageOf(error).replace(/\.$/, "");
  return new ServiceError("failed", `${problem}. ${state}; run this again.${stopped}`);
}
