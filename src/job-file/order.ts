import type { ComponentSpec } from "../protocol/job-spec.ts";
import { InputError, quote } from "./errors.ts";
import { nearest } from "./nearest.ts";

const MAX_NAMES_SHOWN = 12;

const KEYS = ["after", "afterAny", "calls"] as const;

/** Refuses `after`, `afterAny` and `calls` that name no sibling, or that could never be met. */
export function checkOrder(components: readonly ComponentSpec[]): void {
  const waitsFor = new Map(
    components.map((spec) => [spec.name, new Set(KEYS.flatMap((key) => spec[key] ?? []))]),
  );
  const followers = new Map(components.map(({ name }): [string, string[]] => [name, []]));
  for (const component of components) {
    for (const key of KEYS) {
      for (const other of component[key] ?? []) {
        const waiting = followers.get(other);
        if (!waiting) {
          const meant = nearest(other, [...followers.keys()]);
          const problem = `no component is named ${quote(other)}; the nearest is "${meant}"`;
          throw new InputError(problem, [component.name, key]);
        }
        waiting.push(component.name);
      }
    }
  }

  const free = components.map(({ name }) => name).filter((name) => waitsFor.get(name)?.size === 0);
  for (const name of free) {
    waitsFor.delete(name);
    for (const follower of followers.get(name) ?? []) {
      const others = waitsFor.get(follower);
      if (others?.delete(name) && others.size === 0) free.push(follower);
    }
  }
  if (waitsFor.size > 0) throw cycleError(findCycle(waitsFor), components);
}

/** Each of those left waits for another of them, so any walk comes round. */
function findCycle(waitsFor: ReadonlyMap<string, ReadonlySet<string>>): string[] {
  const walked = new Set<string>();
  let [name = ""] = waitsFor.keys();
  while (!walked.has(name)) {
    walked.add(name);
    [name = ""] = waitsFor.get(name) ?? [];
  }
  const names = [...walked];
  return [...names.slice(names.indexOf(name)), name];
}

function cycleError(cycle: readonly string[], components: readonly ComponentSpec[]): InputError {
  const keyAt = (at: number) => {
    const spec = components.find(({ name }) => name === cycle[at]);
    return KEYS.find((key) => spec?.[key]?.includes(cycle[at + 1] ?? "")) ?? "after";
  };
  const [first = "", ...rest] = cycle;
  const steps = rest
    .slice(0, MAX_NAMES_SHOWN)
    .map((name, at) => `${keyAt(at) === "calls" ? "calls" : "after"} ${name}`);
  if (rest.length > MAX_NAMES_SHOWN) steps.push("…");
  const problem = `a cycle, which could never start: ${first} ${steps.join(" ")}`;
  return new InputError(problem, [first, keyAt(0)]);
}
