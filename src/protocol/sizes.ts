/** What like tasks take of one agent, where that is not simply a multiple of their resources. */
import type { Demand } from "./demand.ts";
import { fits, type Resources, times, timesItFits } from "./resources.ts";

export type Sizing = Pick<Demand, "resources" | "whole" | "perAgent">;

/** `all` is the most that they could have there. */
export function sizeOfTasks(sizing: Sizing, tasks: number, all: Resources): Resources {
  const { resources, whole, perAgent } = sizing;
  if (whole === "agent") return all;
  if (whole === undefined && perAgent === undefined) return times(resources, tasks);
  const size = { ...times(resources, tasks) };
  for (const name of perAgent ?? []) if (resources[name]) size[name] = resources[name];
  if (whole === "mem" && all.mem) size.mem = all.mem;
  return size;
}

/** How many fit in `room`, which is a part of `all`. */
export function tasksWithin(sizing: Sizing, room: Resources, all = room): number {
  const { resources, whole, perAgent } = sizing;
  if (whole === undefined && perAgent === undefined) return timesItFits(resources, room);
  if (!fits(resources, room) || !fits(sizeOfTasks(sizing, 1, all), room)) return 0;
  if (perAgent === undefined) return 1;
  const ofEach = Object.entries(resources).filter(([name]) => !perAgent.includes(name));
  return timesItFits(Object.fromEntries(ofEach), room);
}
