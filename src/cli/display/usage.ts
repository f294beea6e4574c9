import { formatQuantity, formatResourceList } from "../../job-file/units.ts";
import type { Quantities } from "../../protocol/resources.ts";

interface Capacity {
  readonly used: Quantities;
  readonly total: Quantities;
}

/** `3/8`, `2G/16G`, or null where there is none of the resource. */
export function inUse({ used, total }: Capacity, name: string): string | null {
  const all = total[name];
  return all ? `${formatQuantity(name, used[name] ?? 0)}/${formatQuantity(name, all)}` : null;
}

/** `cpus=4,mem=8G`, less what is not used at all. */
export function usedOf({ used }: Pick<Capacity, "used">): string {
  return formatResourceList(Object.fromEntries(Object.entries(used).filter(([, n]) => n > 0)));
}

/** As `inUse`, for every named resource: `licence=1/2`. */
export function namedInUse(capacity: Capacity): string | null {
  const names = Object.keys(capacity.total).filter((name) => !/^(cpus|mem|gpus)$/.test(name));
  return names.map((name) => `${name}=${inUse(capacity, name)}`).join(",") || null;
}
