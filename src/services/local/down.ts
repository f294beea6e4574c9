import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../runtime/log.ts";
import type { DownResult } from "../settings/options.ts";
import { agentFolder, agentNames, readCluster } from "../state/folder.ts";
import {
  forgetDead,
  runningServices,
  type Service,
  signal,
  toLocalProcess,
  waitForEnding,
  waitForExit,
  withLock,
} from "../state/processes.ts";
import { killLeftovers } from "../wiring/leftovers.ts";
import { AGENT_STOP_MS, SERVICE_STOP_MS, STOP_SIGNAL } from "../wiring/stopping.ts";
import { Startup } from "./startup.ts";

export async function down(dir: string): Promise<DownResult> {
  if (!existsSync(join(dir, "run"))) return { stopped: [], notices: [] };
  return withLock(dir, "operation", async () => {
    const notices: string[] = [];
    const running = runningServices(dir);
    for (const service of running) signal(service, "SIGCONT");
    await waitForEnding(dir);
    const startup = new Startup(dir);
    try {
      await reviveForStop(dir, startup);
    } catch (error) {
      notices.push(`Running tasks may count as lost. ${messageOf(error)}`);
    } finally {
      startup.release();
    }
    const agentStopMs = notices.length > 0 ? SERVICE_STOP_MS : AGENT_STOP_MS + SERVICE_STOP_MS;
    await stopInOrder(dir, () => true, agentStopMs, notices);
    return { stopped: running.map(toLocalProcess), notices };
  });
}

/** Stops what a failed `up` started. Tasks that were running before it are left alone. */
export async function undoStart(dir: string, started: Service[], before: Service[]): Promise<void> {
  const adopts = (agent: Service): boolean =>
    agent.kind === "agent" && before.some((old) => isExecutorOf(old, agent.name));
  await end(started.filter(adopts), "SIGTERM", SERVICE_STOP_MS, []);
  const isOurs = (kind: Service["kind"], name: string): boolean =>
    started.some((service) =>
      kind === "executor"
        ? service.kind === "embedded" ||
          (service.kind === "agent" && service.name === name && !adopts(service))
        : service.kind === kind && service.name === name,
    );
  await stopInOrder(dir, isOurs, SERVICE_STOP_MS, []);
}

export function stopServices(services: Service[]): Promise<void> {
  return end(services, STOP_SIGNAL, SERVICE_STOP_MS, []);
}

function isExecutorOf(service: Service, agent: string): boolean {
  return service.kind === "executor" && service.name === agent;
}

/** Requeueing a task takes its agent, the bus, a master and its framework, so dead ones return. */
async function reviveForStop(dir: string, startup: Startup): Promise<void> {
  const running = runningServices(dir);
  const named = (kind: Service["kind"]): string[] =>
    running.filter((service) => service.kind === kind).map((service) => service.name);
  if (named("executor").length === 0) return;
  // A machine that has joined a cluster keeps none of its own.
  const cluster = readCluster(dir);
  if (cluster?.ownsNats && cluster.host === undefined) {
    await startup.nats();
    if (named("master").length === 0) startup.start("master", ["master-1"]);
    if (!named("framework").some((name) => name.startsWith("batch")))
      startup.start("framework", ["batch"]);
  } else if (cluster) {
    // With no bus, waiting for the agents would be in vain.
    const { joinBus } = await import("../process/bus.ts");
    await (await joinBus(dir, "down")).close();
  }
  startup.start("agent", named("executor"));
  await startup.ready();
}

async function stopInOrder(
  dir: string,
  includes: (kind: Service["kind"], name: string) => boolean,
  agentStopMs: number,
  notices: string[],
): Promise<void> {
  const running = (...kinds: Service["kind"][]): Service[] =>
    runningServices(dir).filter(({ kind, name }) => kinds.includes(kind) && includes(kind, name));
  await end(running("agent", "embedded"), STOP_SIGNAL, agentStopMs, notices);
  await end(running("executor"), "SIGTERM", SERVICE_STOP_MS, notices);
  for (const name of agentNames(dir).filter((agent) => includes("executor", agent))) {
    try {
      if (!killLeftovers(agentFolder(dir, name))) throw new Error("some outlive SIGKILL");
    } catch (error) {
      notices.push(`Could not end the tasks of ${name}: ${messageOf(error)}`);
    }
  }
  await end(running("framework"), STOP_SIGNAL, SERVICE_STOP_MS, notices);
  await end(running("master"), STOP_SIGNAL, SERVICE_STOP_MS, notices);
  await end(running("nats"), "SIGINT", SERVICE_STOP_MS, notices);
  forgetDead(dir);
}

async function end(
  services: Service[],
  request: NodeJS.Signals,
  timeoutMs: number,
  notices: string[],
): Promise<void> {
  for (const service of services) signal(service, request);
  const late = await waitForExit(services, timeoutMs);
  for (const service of late) {
    signal(service, "SIGKILL");
    notices.push(
      `Killed ${service.kind} ${service.name}: it did not stop in ${timeoutMs / 1000} s.`,
    );
  }
  for (const { kind, name, pid } of await waitForExit(late, SERVICE_STOP_MS)) {
    notices.push(`The ${kind} ${name} (pid ${pid}) lives on, though it was killed.`);
  }
}
