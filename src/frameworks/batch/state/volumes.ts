/** Where each user's volumes are. Only `volume remove` takes one out of here. */

import { ensure } from "../../../protocol/collections.ts";
import type { TaskVolume } from "../../../protocol/volumes.ts";
import type { Instance } from "./application.ts";
import { specOfInstance, specsInUse } from "./instances.ts";
import type { AppJob } from "./job.ts";

export interface Folder {
  /** Its name, so that a machine which is set up anew can be given the folder back. */
  readonly agent: string;
  /**
   * `claimed`: by a first attempt that has not been heard of. `opened`: that one is said to run, but
   * may yet fail to start. `unsure`: it was lost before it was heard of. `made`: it holds data.
   */
  readonly state: "claimed" | "opened" | "unsure" | "made";
}

export interface Volume {
  readonly createdAt: number;
  /** By the index of the instance. */
  readonly folders: Map<number, Folder>;
}

/** By user, and then by name. */
export type Volumes = Map<string, Map<string, Volume>>;

export function folderOf(
  all: Volumes,
  user: string,
  name: string,
  index: number,
): Folder | undefined {
  return all.get(user)?.get(name)?.folders.get(index);
}

/** The name of the only agent where the instance can run, if its volumes tie it to one. */
export function homeOf(all: Volumes, job: AppJob, instance: Instance): string | undefined {
  for (const name of specOfInstance(job, instance).volumes ?? []) {
    const folder = folderOf(all, job.user, name, instance.ordinal);
    if (folder !== undefined) return folder.agent;
  }
  return undefined;
}

export function taskVolumesOf(
  all: Volumes,
  job: AppJob,
  instance: Instance,
): TaskVolume[] | undefined {
  const index = instance.ordinal;
  return specOfInstance(job, instance).volumes?.map((name) => {
    const state = folderOf(all, job.user, name, index)?.state;
    return { name, index, isNew: state !== "made" && state !== "opened" };
  });
}

/** Those that it has, that instances still have, or that an update which fails would bring back. */
export function volumesOfJob(job: AppJob): Set<string> {
  return new Set(specsInUse(job).flatMap(({ volumes = [] }) => volumes));
}

interface Use {
  readonly at: number;
  readonly names: readonly string[];
  readonly index: number;
  readonly agent: string;
  readonly news: "launched" | "started" | "unstarted";
}

/** An instance that could not start leaves nothing that would tie it to that agent. */
export function stateAfter(
  folder: Folder | undefined,
  news: Use["news"],
): Folder["state"] | undefined {
  switch (folder?.state) {
    case undefined:
      return news === "launched" ? "claimed" : undefined;
    case "claimed":
      return ({ launched: "unsure", started: "opened", unstarted: undefined } as const)[news];
    case "opened":
      return ({ launched: "made", started: "opened", unstarted: undefined } as const)[news];
    case "unsure":
      return news === "started" ? "made" : "unsure";
    case "made":
      return "made";
  }
}

export function useVolumes(
  all: Volumes,
  user: string,
  { at, names, index, agent, news }: Use,
): void {
  for (const name of names) {
    const own = ensure(all, user, () => new Map<string, Volume>());
    const { folders } = ensure(own, name, () => ({ createdAt: at, folders: new Map() }));
    const state = stateAfter(folders.get(index), news);
    if (state === undefined) folders.delete(index);
    else folders.set(index, { agent, state });
    if (folders.size === 0) forgetVolume(all, user, name);
  }
}

export function forgetVolume(all: Volumes, user: string, name: string): void {
  all.get(user)?.delete(name);
  if (all.get(user)?.size === 0) all.delete(user);
}

type StoredVolume = { user: string; name: string; createdAt: number; folders: [number, Folder][] };

export function storeVolumes(all: Volumes): StoredVolume[] {
  return [...all].flatMap(([user, own]) =>
    Array.from(own, ([name, { createdAt, folders }]) => ({
      user,
      name,
      createdAt,
      folders: [...folders],
    })),
  );
}

export function restoreVolumes(stored: readonly StoredVolume[] = []): Volumes {
  const all: Volumes = new Map();
  for (const { user, name, createdAt, folders } of stored)
    ensure(all, user, () => new Map()).set(name, { createdAt, folders: new Map(folders) });
  return all;
}
