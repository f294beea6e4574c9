/** allot's allocator, and two simple rules to compare it with. Each sees one pod at a time. */
import { allocate } from "../../src/allocator/allocate.ts";
import { setCount, setDemand } from "../../src/allocator/demands.ts";
import { gpusIn } from "../../src/allocator/gpus/devices.ts";
import { addSlot, release } from "../../src/allocator/grants.ts";
import { addNode, setUsable } from "../../src/allocator/nodes.ts";
import { ALLOCATOR_DEFAULTS } from "../../src/allocator/settings.ts";
import { createAllocator } from "../../src/allocator/state.ts";
import { fitsOn, isModelOf, partOf, takeGpus, tightestGpus } from "../../src/protocol/gpu-room.ts";
import { SCALE } from "../../src/protocol/resources.ts";
import type { Random } from "../../src/simulator/random.ts";
import type { Machine, Request } from "../support/openb.ts";
import { greatest, range } from "../support/statistics.ts";

/** Places the pod for good, or returns false. */
export type Packer = (pod: Request) => boolean;

const NAME = "packing";

/** Books of the experiment's own, which are also a check on the allocator. */
class Books {
  cpus: number;
  mem: number;
  gpus: number;
  readonly free: number[];
  readonly #model: string;

  constructor({ resources: { cpus = 0, mem = 0, gpus = 0 }, model }: Machine) {
    [this.cpus, this.mem, this.gpus, this.#model] = [cpus, mem, gpus, model];
    this.free = range(gpus / SCALE).map(() => SCALE);
  }

  hasRoom({ resources: { cpus = 0, mem = 0, gpus = 0 }, gpuType }: Request): boolean {
    if (cpus > this.cpus || mem > this.mem || gpus > this.gpus) return false;
    let room = 0;
    for (const left of this.free) if (left >= partOf(gpus)) room += partOf(gpus);
    return room >= gpus && isModelOf(this.#model, gpuType);
  }

  take(pod: Request, positions: readonly number[]): true {
    const { cpus = 0, mem = 0, gpus = 0 } = pod.resources;
    if (!this.hasRoom(pod) || !fitsOn(this.free, gpus, positions))
      throw new Error("a pod was placed where it does not fit");
    this.cpus -= cpus;
    this.mem -= mem;
    this.gpus -= gpus;
    takeGpus(this.free, gpus, positions);
    return true;
  }
}

/** Makes the calls that a master makes: a demand, a pass, and an offer turned into a slot. */
export function liveAllocator(machines: readonly Machine[]): Packer {
  const state = createAllocator(ALLOCATOR_DEFAULTS);
  const books = machines.map((machine) => new Books(machine));
  for (const [at, { resources, model }] of machines.entries()) {
    const [name, gpus] = [`${at}`, range((resources.gpus ?? 0) / SCALE).map(() => ({ model }))];
    const info = { name, host: name, resources, gpus, attributes: {}, lanes: [] };
    setUsable(state, addNode(state, name, { ...info, isolation: "cgroup-v2" }), true);
  }
  let pods = 0;
  return (pod) => {
    const id = `${++pods}`;
    setDemand(state, NAME, { id, role: NAME, count: 1, ...pod }, 0);
    const [decision] = allocate(state, 0);
    setCount(state, NAME, id, 0);
    const offer = decision?.type === "offer" ? decision.grants[0] : undefined;
    if (offer === undefined) return false;
    const { node, devices, held: resources } = offer;
    const gpus = tightestGpus(gpusIn(node, devices), resources.gpus ?? 0) ?? [];
    release(state, offer, 0);
    const slot = { key: id, framework: NAME, role: NAME, demand: id, resources, gpus };
    addSlot(state, node, { ...slot, onPreempt: "auto", graceMs: 0, ranMs: 0 }, 0);
    return (books[Number(node.id)] as Books).take(pod, gpus);
  };
}

/** The node with the least left, weighing CPUs and GPUs alike, and its fullest devices. */
export function bestFit(machines: readonly Machine[]): Packer {
  const books = machines.map((machine) => new Books(machine));
  const mostCpus = greatest(books.map(({ cpus }) => cpus));
  const mostGpus = greatest(books.map(({ gpus }) => gpus));
  const left = ({ cpus, gpus }: Books): number => cpus / mostCpus + gpus / mostGpus;
  return (pod) => {
    let best: Books | undefined;
    for (const one of books) if ((!best || left(one) < left(best)) && one.hasRoom(pod)) best = one;
    return best?.take(pod, tightestGpus(best.free, pod.resources.gpus ?? 0) ?? []) ?? false;
  };
}

/** Any node with room, and any of its devices with room. */
export function randomFit(machines: readonly Machine[], random: Random): Packer {
  const books = machines.map((machine) => new Books(machine));
  return (pod) => {
    const able = books.filter((one) => one.hasRoom(pod));
    if (able.length === 0) return false;
    const { gpus = 0 } = pod.resources;
    const chosen = random.pick(able);
    const roomy = [...chosen.free.keys()].filter((at) => (chosen.free[at] ?? 0) >= partOf(gpus));
    const isShare = gpus > 0 && gpus < SCALE;
    return chosen.take(pod, isShare ? [random.pick(roomy)] : roomy.slice(0, gpus / SCALE));
  };
}
