/** The requests for GPUs that have been submitted lately, and how much of a node they could use. */

import { ensure } from "../../protocol/collections.ts";
import { devicesIn, partOf } from "../../protocol/gpu-room.ts";
import { SCALE } from "../../protocol/resources.ts";
import type { Device, Fit, Mix, RequestKind } from "../state.ts";
import { isOfType } from "./devices.ts";

/** The commonest kinds are weighed in a placement, out of so many that are counted. */
const MAX_WEIGHED = 48;
const MAX_COUNTED = 512;
/** One large array must not drive out all else. */
const MAX_TASKS_COUNTED = 32;
/** In tasks. */
const HALF_LIFE = 2000;
/** The weights are worked out again once the count has grown by this part. */
const STALE_PART = 0.05;

/** Whatever has come so far, a request for one whole GPU may, and counts as so many. */
const WHOLE = { key: "", group: `${SCALE} `, types: [], gpus: SCALE, cpus: 0, mem: 0, count: 4 };

export function learn(mix: Mix, { resources, gpuTypes: types }: Fit, tasks: number): void {
  const { gpus, cpus = 0, mem = 0 } = resources;
  if (!gpus || tasks === 0) return;
  const count = Math.min(tasks, MAX_TASKS_COUNTED);
  const group = `${partOf(gpus)} ${types}`;
  // Requests are of a kind if their CPUs are within about 40%, and their memory within a factor of 2.
  const key = `${group} ${gpus} ${Math.round(2 * Math.log2(cpus))} ${Math.round(Math.log2(mem))}`;
  const kind = ensure(mix.kinds, key, () => ({ key, group, types, gpus, cpus, mem, count: 0 }));
  kind.count += count;
  kind.cpus += ((cpus - kind.cpus) * count) / kind.count;
  kind.mem += ((mem - kind.mem) * count) / kind.count;
  mix.unweighed += count;
  if (mix.unweighed > STALE_PART * mix.weight) weigh(mix);
}

function weigh(mix: Mix): void {
  const kinds = [...mix.kinds.values()].sort((a, b) => b.count - a.count);
  for (const { key } of kinds.splice(MAX_COUNTED)) mix.kinds.delete(key);
  for (const kind of kinds) kind.count *= 2 ** (-mix.unweighed / HALF_LIFE);
  mix.weighed = [WHOLE, ...kinds.slice(0, MAX_WEIGHED)]
    .map((kind): RequestKind => ({ ...kind }))
    .sort((a, b) => Number(a.group > b.group) - Number(a.group < b.group));
  mix.weight = mix.weighed.reduce((sum, { count }) => sum + count, 0);
  mix.unweighed = 0;
}

/** What is free on one node. */
export interface Vacancy {
  readonly devices: readonly Device[];
  readonly free: number[];
  readonly cpus: number;
  readonly mem: number;
}

/**
 * The thousandths of a GPU there that a request drawn from the mix could use. It is the mean of two
 * measures. The first is Weng et al.'s: all devices with room for it, if it fits at all. The second
 * is as much of those as the CPUs and memory would feed, which sees a GPU stranded well beforehand.
 */
export function usableGpus(
  { weighed, weight }: Mix,
  { devices, free, cpus, mem }: Vacancy,
): number {
  let sum = 0;
  let group = "";
  let [roomy, room] = [0, 0];
  for (const kind of weighed) {
    if (kind.cpus > cpus || kind.mem > mem) continue;
    if (kind.group !== group) {
      group = kind.group;
      roomy = room = 0;
      for (let at = 0; at < free.length; at++) {
        const left = free[at] as number;
        if (left < partOf(kind.gpus) || !isOfType(devices[at] as Device, kind.types)) continue;
        roomy += 1;
        room += left;
      }
    }
    if (roomy < devicesIn(kind.gpus)) continue;
    const tasks = Math.min(kind.cpus ? cpus / kind.cpus : room, kind.mem ? mem / kind.mem : room);
    sum += kind.count * (room + Math.min(room, tasks * kind.gpus));
  }
  return sum && sum / (2 * weight);
}
