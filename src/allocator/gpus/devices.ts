/**
 * On a node, each GPU is also a resource of its own, such as `gpu#0`. A *booking* is resources with
 * these among them, so holds, earmarks and forecasts keep count of devices as of anything else.
 * Roles and frameworks see only the sum, `gpus`.
 */
import { partOf, typeNamesOf } from "../../protocol/gpu-room.ts";
import type { Gpu } from "../../protocol/gpus.ts";
import { add, NONE, type Resources, SCALE } from "../../protocol/resources.ts";
import type { Device, Grant, Node } from "../state.ts";

/** No resource of an agent's own can have such a name. */
const PREFIX = "gpu#";

/** Shared, so that asking a node whether it has GPUs reads no more memory. */
const NO_DEVICES: readonly Device[] = [];

export function devicesOf(gpus: readonly Gpu[]): readonly Device[] {
  if (gpus.length === 0) return NO_DEVICES;
  return gpus.map(({ model, problem }, position) => ({
    name: PREFIX + position,
    model,
    types: new Set(typeNamesOf(model)),
    size: problem === undefined ? SCALE : 0,
    lent: 0,
  }));
}

export function stockOf(total: Resources, devices: readonly Device[]): Resources {
  if (devices.length === 0) return total;
  return add(total, Object.fromEntries(devices.map(({ name, size }) => [name, size])));
}

/** An empty list of types takes any. */
export function isOfType(device: Device, types: readonly string[]): boolean {
  return types.length === 0 || types.some((type) => device.types.has(type));
}

/** By position, what `room` has of each device of these types. */
export function gpusIn({ gpus }: Node, room: Resources, types: readonly string[] = []): number[] {
  return gpus.map((device) => (isOfType(device, types) ? (room[device.name] ?? 0) : 0));
}

/** What that amount of `gpus` takes of these devices. A withdrawn one has nothing to take. */
export function onDevices({ gpus }: Node, amount: number, positions: readonly number[]): Resources {
  const taken: Record<string, number> = {};
  for (const position of positions) {
    const device = gpus[position];
    if (device?.size) taken[device.name] = (taken[device.name] ?? 0) + partOf(amount);
  }
  return taken;
}

/**
 * Brings `free` up to date with `used`, which has changed by `amount` and `devices`. It keeps its
 * zeros, as objects with the same keys are several times quicker to copy and to read.
 */
export function lendDevices(node: Node, amount: Resources, devices: Resources, sign: number): void {
  const { total, used } = node;
  const free = { ...node.free };
  for (const name in amount) free[name] = Math.max(0, (total[name] ?? 0) - (used[name] ?? 0));
  for (const device of devices === NONE ? NO_DEVICES : node.gpus) {
    const part = devices[device.name];
    if (part === undefined) continue;
    device.lent += sign * part;
    free[device.name] = Math.max(0, device.size - device.lent);
  }
  node.free = free;
}

export function withoutDevices({ gpus }: Node, booking: Resources): Resources {
  if (gpus.length === 0) return booking;
  const plain: Record<string, number> = {};
  for (const name in booking) {
    if (booking[name] && !name.startsWith(PREFIX)) plain[name] = booking[name];
  }
  return plain;
}

export function devicesAmong({ gpus }: Node, booking: Resources): Resources {
  if (gpus.length === 0) return NONE;
  let devices = NONE;
  for (const name in booking) {
    if (booking[name] && name.startsWith(PREFIX)) devices = { ...devices, [name]: booking[name] };
  }
  return devices;
}

export function withDevices(resources: Resources, devices: Resources): Resources {
  return devices === NONE ? resources : add(resources, devices);
}

export function bookedBy({ held, devices }: Grant): Resources {
  return withDevices(held, devices);
}
