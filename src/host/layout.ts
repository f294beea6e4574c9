/** Where things are in an agent's folder. */
import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { TaskRef } from "../protocol/process.ts";

export interface Layout {
  readonly root: string;
  readonly journal: string;
  readonly executors: string;
  readonly containers: string;
  readonly logs: string;
  readonly sandboxes: string;
}

export const STREAMS = ["stdout", "stderr"] as const;
export type Stream = (typeof STREAMS)[number];

export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;
/** Other users pass through to their own sandboxes, and can list nothing. */
const PASSAGE = 0o711;

/** Leaves room for a suffix within the 255 bytes of a file name. */
const MAX_NAME_LENGTH = 200;

export function layoutOf(dir: string): Layout {
  const root = resolve(dir);
  return {
    root,
    journal: join(root, "journal"),
    executors: join(root, "executors"),
    containers: join(root, "containers"),
    logs: join(root, "logs"),
    sandboxes: join(root, "sandboxes"),
  };
}

export function makeLayout(dir: string): Layout {
  const layout = layoutOf(dir);
  for (const path of Object.values(layout)) {
    const mode = path === layout.root || path === layout.sandboxes ? PASSAGE : PRIVATE_FOLDER;
    mkdirSync(path, { recursive: true, mode });
    chmodSync(path, mode);
  }
  return layout;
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

export function logPath(layout: Layout, name: string, stream: Stream): string {
  return `${layout.logs}/${name}.${stream}`;
}

/** Readers see the old text or the new, never a part. */
export function replaceFile(path: string, text: string, { flush = false } = {}): void {
  const draft = `${path}.${process.pid}.new`;
  writeFileSync(draft, text, { mode: PRIVATE_FILE, flush });
  renameSync(draft, path);
}
