/** The machines and the tasks of both benchmarks of size. */
import type { Demand } from "../../src/protocol/demand.ts";
import type { AgentInfo } from "../../src/protocol/messages.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import type { Random } from "../../src/simulator/random.ts";

export const ROLES = 100;
/** Enough for every kind of task to find a machine. */
export const MIN_AGENTS = 200;

const GIB = 1024;
const ZONES = ["a", "b", "c", "d", "e", "f", "g"];
/** Of every twenty machines, `of20` are of each kind. */
const MACHINES = [
  { of20: 10, arch: "x86", disk: "ssd", resources: fromQuantities({ cpus: 32, mem: 128 * GIB }) },
  { of20: 5, arch: "x86", disk: "hdd", resources: fromQuantities({ cpus: 64, mem: 256 * GIB }) },
  { of20: 3, arch: "arm", disk: "ssd", resources: fromQuantities({ cpus: 16, mem: 128 * GIB }) },
  {
    of20: 2,
    arch: "x86",
    disk: "ssd",
    resources: fromQuantities({ cpus: 64, mem: 512 * GIB, gpus: 8 }),
  },
].flatMap((kind) => new Array<typeof kind>(kind.of20).fill(kind));

const SIZES = [0.5, 1, 2, 4, 8, 12].flatMap((cpus) =>
  [1, 2, 4].map((gibEach) => fromQuantities({ cpus, mem: cpus * gibEach * GIB })),
);
const GPU_SIZES = [1, 2].map((gpus) => fromQuantities({ cpus: 2 * gpus, mem: 16 * GIB, gpus }));
const TIME_LIMITS_MS = [undefined, undefined, 3_600_000, 86_400_000];

export function machine(index: number): AgentInfo {
  const { arch, disk, resources } = MACHINES[index % MACHINES.length] as (typeof MACHINES)[number];
  return {
    name: `node-${index}`,
    host: `node-${index}.invalid`,
    isolation: "cgroup-v2",
    resources,
    attributes: { arch, disk, zone: ZONES[index % ZONES.length] as string },
    lanes: [],
  };
}

export type TaskKind = Pick<Demand, "resources" | "require" | "prefer" | "durationMs">;

/** Twenty sizes. A fifth need a zone, a tenth a kind of machine, and one in fifty a GPU. */
export function drawKind(random: Random): TaskKind {
  const roll = random.next();
  const resources = random.pick(roll < 0.02 ? GPU_SIZES : SIZES);
  const durationMs = TIME_LIMITS_MS[random.int(0, TIME_LIMITS_MS.length - 1)];
  const require: TaskKind["require"] =
    roll >= 0.8
      ? { zone: [random.pick(ZONES)] }
      : roll >= 0.7
        ? { arch: ["x86"], disk: ["ssd"] }
        : undefined;
  const prefer = roll >= 0.6 && roll < 0.7 ? { zone: [random.pick(ZONES)] } : undefined;
  return { resources, require, prefer, durationMs };
}

export function meets(
  { attributes }: Pick<AgentInfo, "attributes">,
  { require = {} }: TaskKind,
): boolean {
  return Object.entries(require).every(([name, values]) => values.includes(attributes[name] ?? ""));
}
