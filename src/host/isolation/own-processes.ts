/** Tells allot's own processes, which it may move between cgroups, from other programs'. */
import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { orUndefined } from "../system/errors.ts";
import { readText, statusOf } from "../system/processes.ts";

/** What container engines put in front of a container's command. */
const CONTAINER_INITS = /^(docker-init|podman-init|catatonit|tini|tini-static|dumb-init)$/;
/** A service's helpers, such as runc, are no further from it than this. */
const MAX_GENERATIONS = 4;

/** One that has just ended counts too, as it is in nobody's way. */
export function isAllots(pid: number): boolean {
  // A process of another pid namespace is listed as 0.
  if (pid === 0) return false;
  if (pid === process.pid || statusOf(pid) === undefined) return true;
  // The init of a container in which nothing else runs is there for allot.
  if (pid === 1)
    return CONTAINER_INITS.test(readText("/proc/1/comm")?.trim() ?? "") || runsAllot(1);
  let ancestor: number | undefined = pid;
  for (let generation = 0; ancestor && generation <= MAX_GENERATIONS; generation++) {
    if (runsAllot(ancestor)) return true;
    ancestor = statusOf(ancestor)?.parent;
  }
  return false;
}

function runsAllot(pid: number): boolean {
  const cwd = `/proc/${pid}/cwd`;
  const program = orUndefined(() => readlinkSync(`/proc/${pid}/exe`));
  if (basename(program ?? "").startsWith("nats-server")) return existsSync(`${cwd}/cluster.json`);
  const [title = "", ...args] = readText(`/proc/${pid}/cmdline`)?.split("\0") ?? [];
  // A service rewrites its command line to hide a password.
  if (/^allot \w+ start/.test(title)) return true;
  if (program !== process.execPath) return false;
  const given = args.find((arg) => !arg.startsWith("-")) ?? "";
  const script = orUndefined(() => realpathSync(resolve(readlinkSync(cwd), given))) ?? "";
  return /\/(allot|service)\.js$/.test(script) && existsSync(join(dirname(script), "allot.js"));
}
