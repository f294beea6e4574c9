/** What one task may see of the machine's GPUs: their names for CUDA, and their device files. */
import { existsSync } from "node:fs";
import type { ProcessSpec } from "../../protocol/process.ts";
import type { Device, Inventory } from "../folder/formats.ts";
import type { DeviceNumber } from "../isolation/hierarchy.ts";
import { readText } from "../system/processes.ts";
import { idOf, readInventory } from "./inventory.ts";

/** Of /dev/nvidiaN and /dev/nvidiactl. The driver's other majors are given out at boot. */
const NVIDIA_MAJOR = 195;
const CONTROL_MINOR = 255;

export interface DeviceFile extends DeviceNumber {
  readonly path: string;
}

export interface GpuAccess {
  /** For CUDA_VISIBLE_DEVICES, by position among the agent's GPUs. */
  readonly ids: ReadonlyMap<number, string>;
  readonly given: readonly Device[];
  /** The files of those, and of the others that it is kept from. */
  readonly open: readonly DeviceFile[];
  readonly closed: readonly DeviceFile[];
}

const NO_GPUS: GpuAccess = { ids: new Map(), given: [], open: [], closed: [] };

/** The agent may change its inventory at any time. A container is always confined. */
export function gpuAccessFor(dir: string, canConfine: boolean): (spec: ProcessSpec) => GpuAccess {
  return ({ gpus, image }) => {
    if (gpus.length === 0 && !canConfine) return NO_GPUS;
    const inventory = readInventory(dir) ?? { offered: [], others: [] };
    return accessTo(gpus, inventory, canConfine || image !== undefined);
  };
}

function accessTo(
  positions: readonly number[],
  { offered, others }: Inventory,
  isConfined: boolean,
): GpuAccess {
  const given = positions.map((at): Device => offered[at] ?? { index: `${at}` });
  const open = given.flatMap(filesOf);
  const all = new Map([...offered, ...others].flatMap(filesOf).map((file) => [file.path, file]));
  // MIG instances share their card's file.
  for (const { path } of open) all.delete(path);
  const minors = open.map(({ minor }) => minor).sort((a, b) => a - b);
  const ids = given.map((device, at): [number, string] => {
    // CUDA numbers only the cards that it can open.
    const own = device.uuid === undefined && isConfined ? filesOf(device)[0] : undefined;
    return [positions[at] as number, own ? `${minors.indexOf(own.minor)}` : idOf(device)];
  });
  return { ids: new Map(ids), given, open, closed: isConfined ? [...all.values()] : [] };
}

function filesOf({ uuid, index, minor, caps = [] }: Device): DeviceFile[] {
  // One that was only declared is taken to be the file of its number, if there is such a file.
  const number = uuid === undefined && existsSync(`/dev/nvidia${index}`) ? Number(index) : minor;
  if (number === undefined) return [];
  const major = caps.length > 0 ? majorOf("nvidia-caps") : undefined;
  return [
    { path: `/dev/nvidia${number}`, major: NVIDIA_MAJOR, minor: number },
    ...caps.flatMap((cap) =>
      major === undefined ? [] : { path: `/dev/nvidia-caps/nvidia-cap${cap}`, major, minor: cap },
    ),
  ];
}

/** What CUDA opens besides a card's own file. The machine need not have made these yet. */
export function controlFiles(): DeviceFile[] {
  const major = majorOf("nvidia-uvm");
  const names = ["/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
  return [
    { path: "/dev/nvidiactl", major: NVIDIA_MAJOR, minor: CONTROL_MINOR },
    ...names.flatMap((path, minor) => (major === undefined ? [] : { path, major, minor })),
  ];
}

function majorOf(driver: string): number | undefined {
  const major = new RegExp(`^ *(\\d+) ${driver}$`, "m").exec(readText("/proc/devices") ?? "")?.[1];
  return major === undefined ? undefined : Number(major);
}
