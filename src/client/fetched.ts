/** The public types of fetching. */

export interface FetchOptions {
  /** Only the tasks with these indices. */
  tasks?: readonly number[] | undefined;
  /** Once all have come whole, removes them from the cluster. */
  remove?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

/** The files of one task. */
export interface FetchedTask {
  component: string;
  index: number;
  /** Where they are. It is not made for a task that had none. */
  dir: string;
  files: number;
  bytes: number;
  /** Links that would lead out of `dir`, and whatever is no file, folder or link. */
  leftOut: string[];
}
