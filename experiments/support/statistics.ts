import type { Random } from "../../src/simulator/random.ts";

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function mean(values: readonly number[]): number {
  return sum(values) / values.length;
}

export function greatest(values: readonly number[]): number {
  return values.reduce((most, value) => Math.max(most, value), -Infinity);
}

export function geometricMean(values: readonly number[]): number {
  return Math.exp(mean(values.map(Math.log)));
}

/** Of the mean of two or more independent values. */
export function standardError(values: readonly number[]): number {
  const centre = mean(values);
  const variance = sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1);
  return Math.sqrt(variance / values.length);
}

/** By nearest rank. `part` is from 0 to 1. */
export function quantile(values: readonly number[], part: number): number {
  const rank = Math.max(1, Math.ceil(part * values.length));
  return values.toSorted((a, b) => a - b)[rank - 1] ?? Number.NaN;
}

export function exponentialMs(random: Random, meanMs: number): number {
  return Math.max(1, Math.round(-meanMs * Math.log(1 - random.next())));
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
