/** Answers `observe` and `measureTasks`: what each task really uses. Nothing is measured until someone asks. */
import { address } from "../../protocol/address.ts";
import type { Observation } from "../../protocol/applications.ts";
import { keepNewest } from "../../protocol/collections.ts";
import type { LiveUse } from "../../protocol/live-use.ts";
import type { TaskRef } from "../../protocol/process.ts";
import { type Answer, type RequestOf, refusal } from "../../protocol/requests.ts";
import { keyOf } from "../../protocol/slot.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { serveRequests } from "../../runtime/requests.ts";
import { TICKS_PER_SECOND, useOfProcess } from "../isolation/resident.ts";
import { readText } from "../system/processes.ts";
import { readSockets, type Socket } from "./sockets.ts";

/** Of one task. The busiest are kept. */
const MAX_CONNECTIONS = 1000;
const MAX_REMEMBERED_TASKS = 10_000;

interface MonitorOptions {
  readonly bus: Bus;
  readonly agentId: string;
  readonly log: Logger;
  pidsOf(task: TaskRef): number[];
  useOf(task: TaskRef): Omit<LiveUse, "task" | "atMs"> | undefined;
  /** The same address takes this order, as only the executor knows which volumes are lent. */
  removeVolume?(request: RequestOf<"removeVolume">): Promise<Answer<{ name: string }>>;
}

/** Seconds are since boot. */
interface Totals {
  readonly atSeconds: number;
  readonly cpuSeconds: number;
  readonly bytes: number;
}

/** Rates are since the previous question about a task, or else since its start. */
export function serveObservations({
  bus,
  agentId,
  log,
  removeVolume,
  pidsOf,
  useOf,
}: MonitorOptions): () => void {
  const earlier = new Map<string, Totals>();

  function observe(ref: TaskRef, all: readonly Socket[]): Observation[] {
    const pids = new Set(pidsOf(ref));
    const processes = [...pids].flatMap(readProcess);
    if (processes.length === 0) return [];
    const traffic = (socket: Socket): number => socket.bytesSent + socket.bytesReceived;
    const sockets = all.filter((socket) => socket.pids.some((pid) => pids.has(pid)));
    const now: Totals = {
      atSeconds: Number.parseFloat(readText("/proc/uptime") ?? "0"),
      cpuSeconds: processes.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0),
      bytes: sockets.reduce((sum, socket) => sum + traffic(socket), 0),
    };
    const key = keyOf(ref.framework, ref.task);
    const atStart = {
      atSeconds: Math.min(...processes.map(({ startSeconds }) => startSeconds)),
      cpuSeconds: 0,
      bytes: 0,
    };
    const before = earlier.get(key) ?? atStart;
    earlier.set(key, now);
    keepNewest(earlier, MAX_REMEMBERED_TASKS);
    const seconds = Math.max(now.atSeconds - before.atSeconds, 1 / TICKS_PER_SECOND);
    const busiest = sockets.sort((a, b) => traffic(b) - traffic(a)).slice(0, MAX_CONNECTIONS);
    return [
      {
        task: ref.task,
        cpus: Math.max(0, now.cpuSeconds - before.cpuSeconds) / seconds,
        mem: processes.reduce((sum, { kib }) => sum + kib, 0) / 1024,
        networkBytesPerSecond: Math.max(0, now.bytes - before.bytes) / seconds,
        connections: busiest.map(({ pids: _, ...connection }) => connection),
      },
    ];
  }

  function measure({ framework, task }: TaskRef): LiveUse[] {
    const use = useOf({ framework, task });
    return use ? [{ ...use, task, atMs: performance.now() }] : [];
  }

  return serveRequests(
    bus,
    address("monitor", agentId),
    async (request) => {
      if (request.type === "removeVolume" && removeVolume) return removeVolume(request);
      if (request.type === "measureTasks")
        return { result: request.tasks.flatMap((task) => measure({ ...request, task })) };
      if (request.type !== "observe") return refusal("invalid", `a monitor cannot ${request.type}`);
      const sockets = await readSockets();
      const { framework, tasks } = request;
      return { result: tasks.flatMap((task) => observe({ framework, task }, sockets)) };
    },
    log,
  );
}

function readProcess(pid: number): { cpuSeconds: number; startSeconds: number; kib: number }[] {
  const use = useOfProcess(pid);
  const kib = Number(/^VmRSS:\s+(\d+)/m.exec(readText(`/proc/${pid}/status`) ?? "")?.[1] ?? 0);
  return use ? [{ ...use, kib }] : [];
}
