/** What the whole machine is doing, so that one that is busy with outside work is chosen last. */
import type { Load } from "../../protocol/applications.ts";
import type { Host } from "../../runtime/ports.ts";
import { readText } from "../system/processes.ts";

const SAMPLE_MS = 2000;
/** Smaller changes are not worth a message to the master. */
const NOTABLE_PART = 0.05;
const NOTABLE_BYTES_PER_SECOND = 100_000;

interface Counters {
  readonly atMs: number;
  readonly busyTicks: number;
  readonly allTicks: number;
  readonly networkBytes: number;
}

function readCounters(): Counters {
  const ticks =
    (readText("/proc/stat") ?? "").split("\n", 1)[0]?.split(/\s+/).slice(1, 9).map(Number) ?? [];
  const allTicks = ticks.reduce((sum, count) => sum + count, 0);
  let networkBytes = 0;
  for (const line of (readText("/proc/net/dev") ?? "").split("\n").slice(2)) {
    const [name, ...fields] = line.trim().split(/[:\s]+/);
    if (name && name !== "lo") networkBytes += Number(fields[0]) + Number(fields[8]);
  }
  // Idle, and waiting for a disk.
  const busyTicks = allTicks - (ticks[3] ?? 0) - (ticks[4] ?? 0);
  return { atMs: performance.now(), busyTicks, allTicks, networkBytes };
}

function loadBetween(before: Counters, now: Counters): Load {
  const memory = readText("/proc/meminfo") ?? "";
  const kib = (name: string): number =>
    Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(memory)?.[1] ?? 1);
  const part = (value: number): number =>
    Math.min(1, Math.max(0, Math.round(100 * value) / 100)) || 0;
  const rate = (1000 * (now.networkBytes - before.networkBytes)) / (now.atMs - before.atMs);
  return {
    cpus: part((now.busyTicks - before.busyTicks) / (now.allTicks - before.allTicks)),
    mem: part(1 - kib("MemAvailable") / kib("MemTotal")),
    networkBytesPerSecond: Math.max(0, Math.round(rate)) || 0,
  };
}

function differs(a: Load, b: Load): boolean {
  const network = Math.abs(a.networkBytesPerSecond - b.networkBytesPerSecond);
  return (
    Math.max(Math.abs(a.cpus - b.cpus), Math.abs(a.mem - b.mem)) >= NOTABLE_PART ||
    network > Math.max(NOTABLE_BYTES_PER_SECOND, b.networkBytesPerSecond / 4)
  );
}

/** For an agent's host. */
export function withLoad(inner: Host, sampleMs = SAMPLE_MS): Host {
  let timer: NodeJS.Timeout | undefined;
  return {
    attach(deliver) {
      inner.attach(deliver);
      let before = readCounters();
      let told: Load | undefined;
      timer = setInterval(() => {
        const now = readCounters();
        const load = loadBetween(before, now);
        before = now;
        if (told !== undefined && !differs(load, told)) return;
        told = load;
        deliver({ type: "load", load });
      }, sampleMs).unref();
    },
    perform: (effect) => inner.perform(effect),
    close() {
      clearInterval(timer);
      return inner.close();
    },
  };
}
