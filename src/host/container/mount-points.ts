/**
 * runc works on mount points as root, and follows an image's links to find them: to the sandbox, say,
 * where the user could swap them meanwhile. So each lies over the image as a true folder or file.
 */
import { chmodSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type Bind, FROM_KERNEL } from "./view.ts";

/** Fills `top`, which is to be the top layer of the container's root. */
export function makeMountPoints(top: string, binds: readonly Bind[]): void {
  const made = new Set<string>();
  const makeFolder = (path: string): void => {
    if (made.has(path)) return;
    if (path !== "/") makeFolder(dirname(path));
    mkdirSync(top + path);
    chmodSync(top + path, 0o755);
    made.add(path);
  };
  const mounted: string[] = [];
  for (const { source, destination, pinned } of [...FROM_KERNEL, ...binds] as Bind[]) {
    // One that lies within an earlier mount is out of the image's reach.
    if (mounted.some((earlier) => destination.startsWith(`${earlier}/`))) continue;
    mounted.push(destination);
    const isFolder = statSync(pinned ?? source).isDirectory();
    makeFolder(isFolder ? destination : dirname(destination));
    if (!isFolder) writeFileSync(top + destination, "");
  }
}
