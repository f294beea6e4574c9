/** A container's file system, as it can be seen from outside before it starts. */
import { readlinkSync } from "node:fs";
import type { Locate } from "../launch/command.ts";
import { orUndefined } from "../system/errors.ts";

/** A folder or file of the machine, and where the container sees it. */
export interface Bind {
  readonly source: string;
  readonly destination: string;
  readonly isReadOnly?: boolean;
  /** Only of a user's own mount: where runc finds it. See user-mounts.ts. */
  readonly pinned?: string;
}

export const SANDBOX = "/sandbox";
export const INIT = "/dev/init";

/** The kernel's own limit. */
const MAX_LINKS = 40;
export const FROM_KERNEL = ["/proc", "/sys", "/dev"].map((path) => ({
  source: path,
  destination: path,
}));

/**
 * Follows links as the container would: an absolute one starts again at the image's root.
 * `onLeaving` is called before each look at a path that is not the image's.
 */
export function viewOf(
  rootDir: string,
  binds: readonly Bind[],
  onLeaving?: (bind: Bind, path: string) => void,
): Locate {
  const mounts = [...FROM_KERNEL, ...binds];
  const outside = (parts: readonly string[]): string => {
    const path = `/${parts.join("/")}`;
    const mount = mounts.findLast(({ destination }) => `${path}/`.startsWith(`${destination}/`));
    if (mount === undefined) return rootDir + path;
    const real = mount.source + path.slice(mount.destination.length);
    onLeaving?.(mount, real);
    return real;
  };
  return (path) => {
    const reached: string[] = [];
    const left = path.split("/");
    for (let links = 0, part = left.shift(); part !== undefined; part = left.shift()) {
      if (part === "..") reached.pop();
      if (part === "" || part === "." || part === "..") continue;
      const next = outside([...reached, part]);
      const target = orUndefined(() => readlinkSync(next));
      if (target === undefined) {
        reached.push(part);
        continue;
      }
      // No file has an empty path.
      if (++links > MAX_LINKS) return "";
      if (target.startsWith("/")) reached.length = 0;
      left.unshift(...target.split("/"));
    }
    return outside(reached);
  };
}
