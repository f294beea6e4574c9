/** Workspaces between two tasks. Making and removing one costs half as much as a short task. */

import type { Layout } from "../folder/layout.ts";
import type { User } from "../launch/users.ts";
import { TemporaryFolders } from "./temporary.ts";
import { Workspace } from "./workspace.ts";

const MAX_SPARES = 64;
/** Their files are empty, but bear the names of tasks that have ended, so they do not stay long. */
const KEEP_MS = 1000;

export class Spares {
  readonly #layout: Layout;
  readonly #temporary: TemporaryFolders;
  /** Oldest first. */
  readonly #kept: { readonly workspace: Workspace; readonly untilMs: number }[] = [];

  constructor(layout: Layout) {
    this.#layout = layout;
    this.#temporary = new TemporaryFolders(layout.temporary);
  }

  /** Never one that another user has had: they could still hold its folder or files open. */
  take(user: User): Workspace {
    const at = this.#kept.findLastIndex(({ workspace }) => workspace.user === user);
    const spare = at === -1 ? undefined : this.#kept.splice(at, 1)[0];
    return spare?.workspace ?? new Workspace(this.#layout, this.#temporary, user);
  }

  keep(workspace: Workspace): void {
    this.#kept.push({ workspace, untilMs: performance.now() + KEEP_MS });
    if (this.#kept.length > MAX_SPARES) this.#kept.shift()?.workspace.discard();
  }

  /** Removes those whose time is up, and what tasks have left in their TMPDIR. */
  expire(nowMs = performance.now()): void {
    while (this.#kept[0] && this.#kept[0].untilMs <= nowMs) this.#kept.shift()?.workspace.discard();
    this.#temporary.sweep();
  }
}
