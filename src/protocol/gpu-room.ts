/**
 * Which devices an amount of `gpus` takes. Below one GPU it is a share, which lies on one device.
 * From one up it is that many whole devices. What is free is listed by position, in thousandths.
 */
import type { Gpu } from "./gpus.ts";
import { type Resources, SCALE } from "./resources.ts";

/** Of each of its devices. */
export function partOf(amount: number): number {
  return Math.min(amount, SCALE);
}

export function devicesIn(amount: number): number {
  return Math.ceil(amount / SCALE);
}

/** Neither a share nor whole devices, as 1.5 is. */
function isUneven(amount: number): boolean {
  return amount > SCALE && amount % SCALE !== 0;
}

export function hasShare({ gpus = 0 }: Resources): boolean {
  return gpus % SCALE !== 0;
}

/** What these slots leave of each device. */
export function freeGpus(
  gpus: readonly Gpu[],
  slots: Iterable<{ readonly resources: Resources; readonly gpus?: number[] | undefined }>,
): number[] {
  const free = gpus.map(({ problem }): number => (problem === undefined ? SCALE : 0));
  for (const slot of slots) takeGpus(free, slot.resources.gpus ?? 0, slot.gpus ?? []);
  return free;
}

export function takeGpus(free: number[], amount: number, positions: readonly number[]): void {
  for (const at of positions) {
    if (at < free.length) free[at] = Math.max(0, (free[at] as number) - partOf(amount));
  }
}

/** Whether these are as many different devices as the amount needs, each with room. */
export function fitsOn(
  free: readonly number[],
  amount: number,
  positions: readonly number[],
): boolean {
  return (
    !isUneven(amount) &&
    positions.length === devicesIn(amount) &&
    new Set(positions).size === positions.length &&
    positions.every((at) => (free[at] ?? 0) >= partOf(amount))
  );
}

/** The fullest devices that have room, or undefined if there are too few. */
export function tightestGpus(free: readonly number[], amount: number): number[] | undefined {
  const positions = [...free.keys()]
    .filter((at) => (free[at] as number) >= partOf(amount))
    .sort((a, b) => (free[a] as number) - (free[b] as number))
    .slice(0, devicesIn(amount));
  return fitsOn(free, amount, positions) ? positions : undefined;
}

/** How many tasks of that amount fit. */
export function timesGpusFit(free: readonly number[], amount: number): number {
  let parts = 0;
  for (const room of free) parts += Math.floor(room / partOf(amount));
  return isUneven(amount) ? 0 : Math.floor(parts / devicesIn(amount));
}

const SEPARATORS = /[\s_,&-]+/;

/** A type that someone asks for, as it is compared: without case, spaces, `_` and `-`. */
export function typeName(type: string): string {
  return type.toLowerCase().split(SEPARATORS).join("");
}

/** The types that a model answers to: each run of its words. So `a100` names no A10 or A1000. */
export function typeNamesOf(model = ""): string[] {
  const words = model.toLowerCase().split(SEPARATORS).filter(Boolean);
  return words.flatMap((_, from) =>
    words.slice(from).map((_, more) => words.slice(from, from + more + 1).join("")),
  );
}

/** Without types, any model will do. */
export function isModelOf(
  model: string | undefined,
  types: readonly string[] | undefined,
): boolean {
  return types?.some((type) => typeNamesOf(model).includes(typeName(type))) ?? true;
}
