/** Where things are in an agent's folder. */
import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, readlinkSync, realpathSync, statSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { orUndefined } from "../system/errors.ts";

export interface Layout {
  readonly root: string;
  readonly journal: string;
  readonly executors: string;
  readonly containers: string;
  readonly logs: string;
  /** Holds whatever tasks must reach by its path. It is `root`, unless that is closed to them. */
  readonly shared: string;
  readonly sandboxes: string;
  /** Holds the TMPDIR of each running task. */
  readonly temporary: string;
}

export const STREAMS = ["stdout", "stderr"] as const;
export type Stream = (typeof STREAMS)[number];

export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;
/** Other users pass through to their own sandboxes, and can list nothing. */
export const PASSAGE = 0o711;

/** For the shared part of an agent's folder that lies under a closed one, such as /root. */
const SHARED_ELSEWHERE = "/var/lib/allot-tasks";
/** The link, in the agent's folder, to that part. */
const SHARED_LINK = "shared";

/** Leaves room for a suffix within the 255 bytes of a file name. */
const MAX_NAME_LENGTH = 200;

export function layoutOf(dir: string): Layout {
  const root = resolve(dir);
  const shared = orUndefined(() => readlinkSync(join(root, SHARED_LINK))) ?? root;
  return {
    root,
    journal: join(root, "journal"),
    executors: join(root, "executors"),
    containers: join(root, "containers"),
    logs: join(root, "logs"),
    shared,
    sandboxes: join(shared, "sandboxes"),
    temporary: join(shared, "tmp"),
  };
}

export function makeLayout(dir: string): Layout {
  const layout = layoutOf(dir);
  const { root, shared, sandboxes, temporary } = layout;
  if (shared !== root) makeFolder(dirname(shared), PASSAGE);
  for (const path of Object.values(layout)) {
    makeFolder(
      path,
      [root, shared, sandboxes, temporary].includes(path) ? PASSAGE : PRIVATE_FOLDER,
    );
  }
  return layout;
}

/** The mode is set apart, as the umask narrows that of mkdir. */
function makeFolder(path: string, mode: number): void {
  mkdirSync(path, { recursive: true, mode });
  // On a disk that has turned read-only, an agent must still start, to say that it is unhealthy.
  if ((statSync(path).mode & 0o777) !== mode) chmodSync(path, mode);
}

/**
 * Moves the shared part of a new folder out, if other users could not reach it. Opening the folders
 * above it instead would expose what is not allot's.
 */
export function placeShared(root: string, elsewhere = SHARED_ELSEWHERE): void {
  const real = realpathSync(root);
  if (process.geteuid?.() !== 0 || isOpenToAll(dirname(real))) return;
  // By path, so that an agent that starts afresh there collects what the last one left.
  const shared = join(elsewhere, createHash("sha256").update(real).digest("hex").slice(0, 16));
  // Where it cannot be made, root's tasks still run, and the others are told what is closed.
  orUndefined(() => {
    makeFolder(elsewhere, PASSAGE);
    makeFolder(shared, PASSAGE);
    symlinkSync(shared, join(root, SHARED_LINK));
  });
}

/** Whether every user may enter, or run, this path and each folder above it. */
export function isOpenToAll(path: string): boolean {
  return (statSync(path).mode & 0o001) !== 0 && (path === "/" || isOpenToAll(dirname(path)));
}

/** A file name that stands for this task and no other, whatever text its ids hold. */
export function nameOfTask({ framework, task }: TaskRef): string {
  const name = `${escapeAll(framework, /[^A-Za-z0-9]/g)}-${escapeAll(task, /[^A-Za-z0-9.-]/g)}`;
  if (name.length <= MAX_NAME_LENGTH) return name;
  return `${name.slice(0, 100)}+${createHash("sha256").update(name).digest("hex")}`;
}

function escapeAll(text: string, unsafe: RegExp): string {
  return text.replace(unsafe, (char) => `_${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function sandboxFor(layout: Layout, spec: ProcessSpec): string {
  return spec.prepared?.sandbox ?? `${layout.sandboxes}/${nameOfTask(spec)}`;
}

/** Those of kept slots, out of the collector's reach. */
export function keptSandboxesOf({ shared }: Layout): string {
  return join(shared, "kept");
}

export function logPath(layout: Layout, name: string, stream: Stream): string {
  return `${layout.logs}/${name}.${stream}`;
}
