/** `type: auto`: who calls whom, and how, from samples of the tasks' TCP counters. */
import type { Connection, Inference } from "../../../protocol/applications.ts";
import { ensure } from "../../../protocol/collections.ts";

/** Stands for every peer that is no part of the application. */
const OUTSIDE = "(outside)";

/** A connection that is slower than both of these is idle, or carries health checks. */
const MIN_EXCHANGES_PER_SECOND = 4;
const MIN_BYTES_PER_SECOND = 64 * 1024;
/** A health check is rarely caught open. This many short connections at once are real work. */
const MIN_NEW_CONNECTIONS = 3;
/** A call counts once it was busy in this many samples or has moved this much: a login does not. */
const MIN_BUSY_SAMPLES = 2;
const MIN_BYTES = 8 * 2 ** 20;
/** A gigabit link moves this much in a round trip of 0.5 ms, so beyond it bandwidth costs more. */
const BULK_BYTES_PER_EXCHANGE = 64 * 1024;
/** Followed for each task. */
const MAX_CONNECTIONS = 4096;

export interface Sample {
  readonly task: string;
  readonly component: string;
  readonly host: string;
  readonly connections: readonly Connection[];
}

/** That one component calls another, and how much. */
type Edge = Inference["calls"][number];

interface Counters {
  bytes: number;
  exchanges: number;
}

interface Flow extends Counters {
  readonly from: string;
  readonly to: string;
  /** The most that were busy at once. */
  connections: number;
  busySamples: number;
}

export interface Traffic {
  /** The latest sample of each task, with its connections' counters by their two ends. */
  readonly tasks: Map<string, { atMs: number; sample: Sample; counters: Map<string, Counters> }>;
  readonly flows: Map<string, Flow>;
  /** The most connections that one round has dropped as noise. */
  noise: number;
}

export function createTraffic(): Traffic {
  return { tasks: new Map(), flows: new Map(), noise: 0 };
}

/** Each exchange sends data both ways, so the quieter direction counts them. */
function countersOf(connection: Connection): Counters {
  const { bytesSent, bytesReceived, segmentsSent, segmentsReceived } = connection;
  return { bytes: bytesSent + bytesReceived, exchanges: Math.min(segmentsSent, segmentsReceived) };
}

/** One spelling for each end. A loopback address means something only on its own host. */
function endOf(end: string, host: string): string {
  const plain = end.replace(/[[\]]|%[^:\]]*/g, "").replace(/^::ffff:/i, "");
  return /^(127\.|::1:\d+$)/.test(plain) ? `${host} ${plain}` : plain;
}

function portOf(end: string): number {
  return Number(end.slice(end.lastIndexOf(":") + 1));
}

/**
 * Takes in one round of samples. `listeners` names the component behind each port that allot gave
 * out, for a connection whose other end was not caught.
 */
export function observe(
  traffic: Traffic,
  samples: readonly Sample[],
  listeners: ReadonlyMap<number, string>,
  nowMs: number,
): void {
  const owners = new Map<string, string>();
  const earlier = [...traffic.tasks.values()].map(({ sample }) => sample);
  for (const { component, host, connections } of [...earlier, ...samples]) {
    for (const { local } of connections) owners.set(endOf(local, host), component);
  }
  const round = new Map<string, Flow & { fresh: Counters[] }>();
  let noise = 0;
  for (const sample of samples) {
    const { task, component, host } = sample;
    const before = traffic.tasks.get(task);
    const counters = new Map<string, Counters>();
    traffic.tasks.set(task, { atMs: nowMs, sample, counters });
    for (const connection of sample.connections.slice(0, MAX_CONNECTIONS)) {
      const { local, remote, isInbound } = connection;
      const now = countersOf(connection);
      counters.set(`${local} ${remote}`, now);
      const peer =
        owners.get(endOf(remote, host)) ?? (isInbound ? undefined : listeners.get(portOf(remote)));
      // A first sample has no rate, and a call within the application counts at its caller.
      if (before === undefined || (isInbound && peer !== undefined)) continue;
      const [from, to] = isInbound ? [OUTSIDE, component] : [component, peer ?? OUTSIDE];
      const flow = ensure(round, keyOf(from, to), () => ({ ...emptyFlow(from, to), fresh: [] }));
      const then = before.counters.get(`${local} ${remote}`);
      const isNew = then === undefined || then.bytes > now.bytes;
      const growth = isNew
        ? now
        : { bytes: now.bytes - then.bytes, exchanges: now.exchanges - then.exchanges };
      if (isBusy(growth, nowMs - before.atMs)) addTo(flow, growth);
      else if (isNew && now.bytes > 0) flow.fresh.push(growth);
      else noise += 1;
    }
  }
  for (const [key, { fresh, ...seen }] of round) {
    if (fresh.length < MIN_NEW_CONNECTIONS) noise += fresh.length;
    else for (const growth of fresh) addTo(seen, growth);
    if (seen.connections === 0) continue;
    const flow = ensure(traffic.flows, key, () => emptyFlow(seen.from, seen.to));
    flow.bytes += seen.bytes;
    flow.exchanges += Math.max(seen.exchanges, seen.connections);
    flow.connections = Math.max(flow.connections, seen.connections);
    flow.busySamples += 1;
  }
  traffic.noise = Math.max(traffic.noise, noise);
}

function keyOf(from: string, to: string): string {
  return `${from} ${to}`;
}

function emptyFlow(from: string, to: string): Flow {
  return { from, to, bytes: 0, exchanges: 0, connections: 0, busySamples: 0 };
}

function addTo(flow: Flow, { bytes, exchanges }: Counters): void {
  flow.bytes += bytes;
  flow.exchanges += exchanges;
  flow.connections += 1;
}

function isBusy({ bytes, exchanges }: Counters, elapsedMs: number): boolean {
  const seconds = Math.max(1, elapsedMs / 1000);
  return exchanges >= MIN_EXCHANGES_PER_SECOND * seconds || bytes >= MIN_BYTES_PER_SECOND * seconds;
}

export function infer({ flows, noise }: Traffic): Inference {
  const calls = [...flows.values()]
    .filter(({ busySamples, bytes }) => busySamples >= MIN_BUSY_SAMPLES || bytes >= MIN_BYTES)
    .map(({ busySamples: _, ...edge }) => edge)
    .sort((a, b) => (keyOf(a.from, a.to) < keyOf(b.from, b.to) ? -1 : 1));
  const ignored = noise === 0 ? "" : `; idle connections and health checks left out: ${noise}`;
  if (calls.length === 0) return { type: null, calls, evidence: `no steady traffic yet${ignored}` };
  const { bytes, exchanges } = totalOf(calls);
  const isBulk = bytes >= BULK_BYTES_PER_EXCHANGE * exchanges;
  const verdict = isBulk ? "bulk transfer" : "small exchanges";
  const each = `${size(bytes / exchanges)} each (bulk starts at ${size(BULK_BYTES_PER_EXCHANGE)})`;
  return {
    type: isBulk ? "big-data" : "transactional",
    calls,
    evidence: `${verdict}: ${size(bytes)} in ${exchanges} exchanges, ${each}${ignored}`,
  };
}

function totalOf(calls: readonly Counters[]): Counters {
  const total = { bytes: 0, exchanges: 0 };
  for (const { bytes, exchanges } of calls) {
    total.bytes += bytes;
    total.exchanges += exchanges;
  }
  return total;
}

function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${Number((bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1))} ${unit}`;
}

/** Every change is stored, so only a new verdict, a new call or twice the evidence is one. */
export function supersedes(next: Inference, known: Inference | null): boolean {
  if (known === null) return true;
  if (next.type === null) return known.type === null && next.evidence !== known.evidence;
  const isKnown = (edge: Edge): boolean =>
    known.calls.some(({ from, to }) => from === edge.from && to === edge.to);
  return (
    next.type !== known.type ||
    !next.calls.every(isKnown) ||
    totalOf(next.calls).bytes >= 2 * totalOf(known.calls).bytes
  );
}
