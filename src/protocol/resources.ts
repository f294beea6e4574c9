import * as z from "zod";

/**
 * Amounts by name, as whole thousandths: of a CPU, of a MiB, of a GPU, of any named resource.
 * Integers add up exactly, so ten tasks of 0.1 CPU fit on one CPU. Zeros are left out.
 */
export type Resources = Readonly<Record<string, number>>;

/** Resources in the units that people read: CPUs as a decimal, memory in MiB. */
export type Quantities = Readonly<Record<string, number>>;

export const SCALE = 1000;
export const NONE: Resources = Object.freeze({});

/** Names become keys of plain objects, so those that every object inherits are refused. */
export function isKeyName(name: string): boolean {
  return /^[A-Za-z][A-Za-z0-9_./-]{0,62}$/.test(name) && !(name in Object.prototype);
}

export const keyNameSchema = z
  .string()
  .refine(isKeyName, "must start with a letter, and hold at most 63 letters, digits or _ . / -");

export const resourcesSchema: z.ZodType<Resources> = z.record(keyNameSchema, z.int().nonnegative());

export function fromQuantities(quantities: Quantities): Resources {
  const resources: Record<string, number> = {};
  for (const [name, quantity] of Object.entries(quantities)) {
    const amount = Math.round(quantity * SCALE);
    if (amount !== 0) resources[name] = amount;
  }
  return resources;
}

export function toQuantities(resources: Resources): Quantities {
  const quantities: Record<string, number> = {};
  for (const [name, amount] of Object.entries(resources)) quantities[name] = amount / SCALE;
  return quantities;
}

/** Nearly all resources are these three, and a name that is spelled out is far quicker to look up. */
function withCommon(cpus: number, mem: number, gpus: number): Record<string, number> {
  if (cpus > 0 && mem > 0) return gpus > 0 ? { cpus, mem, gpus } : { cpus, mem };
  const some: Record<string, number> = cpus > 0 ? { cpus } : mem > 0 ? { mem } : {};
  if (gpus > 0) some.gpus = gpus;
  return some;
}

// V8 would store CPUs and memory as boxed doubles in all such objects, once one sum has passed 2^31. A field
// that has held something other than a number keeps small integers inline instead.
const unboxing = Object.assign(withCommon(1, 1, 0), { cpus: null, mem: null });
// It forgets this when no such object is left, so one stays.
Object.assign(withCommon, { unboxing });

function isCommon(name: string): boolean {
  return name === "cpus" || name === "mem" || name === "gpus";
}

/** `base + factor × delta`. Going below zero is a broken invariant. */
export function add(base: Resources, delta: Resources, factor = 1): Resources {
  const cpus = (base.cpus ?? 0) + factor * (delta.cpus ?? 0);
  const mem = (base.mem ?? 0) + factor * (delta.mem ?? 0);
  const gpus = (base.gpus ?? 0) + factor * (delta.gpus ?? 0);
  if (cpus < 0 || mem < 0 || gpus < 0)
    throw new Error(`${cpus < 0 ? "cpus" : mem < 0 ? "mem" : "gpus"} would go below zero`);
  const sum = withCommon(cpus, mem, gpus);
  for (const name in base) {
    if (isCommon(name)) continue;
    const amount = (base[name] ?? 0) + factor * (delta[name] ?? 0);
    if (amount < 0) throw new Error(`${name} would go below zero`);
    if (amount > 0) sum[name] = amount;
  }
  for (const name in delta) {
    if (isCommon(name) || base[name] !== undefined) continue;
    const amount = factor * (delta[name] ?? 0);
    if (amount < 0) throw new Error(`${name} would go below zero`);
    if (amount > 0) sum[name] = amount;
  }
  return sum;
}

export function subtract(base: Resources, delta: Resources, factor = 1): Resources {
  return add(base, delta, -factor);
}

/** What `wanted` has beyond `free`. */
export function excess(wanted: Resources, free: Resources): Resources {
  const over = withCommon(
    (wanted.cpus ?? 0) - (free.cpus ?? 0),
    (wanted.mem ?? 0) - (free.mem ?? 0),
    (wanted.gpus ?? 0) - (free.gpus ?? 0),
  );
  for (const name in wanted) {
    if (isCommon(name)) continue;
    const amount = (wanted[name] ?? 0) - (free[name] ?? 0);
    if (amount > 0) over[name] = amount;
  }
  return over;
}

/** The smaller amount of each resource. */
export function least(a: Resources, b: Resources): Resources {
  const both: Record<string, number> = {};
  for (const name in a) {
    const amount = Math.min(a[name] ?? 0, b[name] ?? 0);
    if (amount > 0) both[name] = amount;
  }
  return both;
}

export function times(resources: Resources, factor: number): Resources {
  return factor === 1 ? resources : add(NONE, resources, factor);
}

export function overlaps(a: Resources, b: Resources): boolean {
  for (const name in a) if (a[name] && b[name]) return true;
  return false;
}

/** What `used` has beyond `bound`, of the resources that `bound` names. */
export function beyond(used: Resources, bound: Resources): Resources {
  const over: Record<string, number> = {};
  for (const name in bound) {
    const amount = (used[name] ?? 0) - (bound[name] ?? 0);
    if (amount > 0) over[name] = amount;
  }
  return over;
}

export function fits(wanted: Resources, free: Resources): boolean {
  if ((wanted.cpus ?? 0) > (free.cpus ?? 0) || (wanted.mem ?? 0) > (free.mem ?? 0)) return false;
  if (wanted.gpus && wanted.gpus > (free.gpus ?? 0)) return false;
  for (const name in wanted) {
    if (!isCommon(name) && (wanted[name] ?? 0) > (free[name] ?? 0)) return false;
  }
  return true;
}

export function timesItFits(wanted: Resources, free: Resources): number {
  const { cpus, mem, gpus } = wanted;
  let count = cpus ? Math.floor((free.cpus ?? 0) / cpus) : Number.POSITIVE_INFINITY;
  if (mem) count = Math.min(count, Math.floor((free.mem ?? 0) / mem));
  if (gpus) count = Math.min(count, Math.floor((free.gpus ?? 0) / gpus));
  for (const name in wanted) {
    if (isCommon(name)) continue;
    const amount = wanted[name] ?? 0;
    if (amount > 0) count = Math.min(count, Math.floor((free[name] ?? 0) / amount));
  }
  return count;
}

export function isNone(resources: Resources): boolean {
  for (const name in resources) if (resources[name] !== 0) return false;
  return true;
}

/** The largest fraction of `total` that `used` takes of any one resource. */
export function dominantShare(used: Resources, total: Resources): number {
  const { cpus, mem, gpus } = total;
  let share = Math.max(cpus ? (used.cpus ?? 0) / cpus : 0, mem ? (used.mem ?? 0) / mem : 0);
  if (gpus) share = Math.max(share, (used.gpus ?? 0) / gpus);
  for (const name in used) {
    if (isCommon(name)) continue;
    const capacity = total[name];
    if (capacity) share = Math.max(share, (used[name] ?? 0) / capacity);
  }
  return share;
}

/** For messages: `2 CPUs`, `1.5 GiB of memory`, `3 licence`. */
export function describeAmount(name: string, amount: number): string {
  const quantity = amount / SCALE;
  const plural = quantity === 1 ? "" : "s";
  if (name === "cpus") return `${quantity} CPU${plural}`;
  if (name === "gpus") return `${quantity} GPU${plural}`;
  if (name !== "mem") return `${quantity} ${name}`;
  const size = quantity < 1024 ? `${quantity} MiB` : `${Number((quantity / 1024).toFixed(2))} GiB`;
  return `${size} of memory`;
}

export function describe(resources: Resources): string {
  const amounts = Object.entries(resources).map(([name, amount]) => describeAmount(name, amount));
  return amounts.length === 0 ? "nothing" : amounts.join(", ");
}
