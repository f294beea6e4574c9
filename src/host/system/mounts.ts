/** What is mounted where, and which paths lead to a file system that may stop answering. */
import { lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../../protocol/errors.ts";
import { readText } from "./processes.ts";

/** These look up a name without a server or a daemon, and do so even while they are frozen. */
const LOCAL =
  /^(ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|overlay|squashfs|erofs|vfat|(dev)?tmpfs|ramfs|proc|sysfs)$/;
const REMEMBER_MS = 250;
const MAX_LINKS = 40;

export interface Mount {
  readonly id: string;
  readonly device: string;
  readonly root: string;
  readonly point: string;
  readonly type: string;
  /** Those of its file system. */
  readonly options: string;
}

export function readMounts(pid: number | "self" = "self"): Mount[] {
  return parseMounts(readText(`/proc/${pid}/mountinfo`) ?? "");
}

export function parseMounts(mountinfo: string): Mount[] {
  const unescaped = (text: string): string =>
    text.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  const lines = mountinfo.split("\n").filter(Boolean);
  return lines.map((line) => {
    const [id = "", , device = "", root = "", point = "", ...rest] = line.split(" ");
    const [type = "", , options = ""] = rest.slice(rest.indexOf("-") + 1);
    return { id, device, root: unescaped(root), point: unescaped(point), type, options };
  });
}

let table = { text: "", points: new Set<string>() };
let known = { untilMs: 0, verdicts: new Map<string, boolean>() };

/**
 * Whether even a look at this absolute path could block, as on NFS or FUSE. Finding that out does
 * not. Answers are remembered for a moment, so that a stream of tasks does not pay for them.
 */
export function mayHang(path: string): boolean {
  const nowMs = performance.now();
  if (nowMs >= known.untilMs) known = { untilMs: nowMs + REMEMBER_MS, verdicts: new Map() };
  let verdict = known.verdicts.get(path);
  try {
    verdict ??= crosses(path, remotePoints());
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    // Not remembered, as another user may get further.
    return false;
  }
  known.verdicts.set(path, verdict);
  return verdict;
}

/** Read for each new path, as that may have been mounted just now. Parsing costs more than reading. */
function remotePoints(): ReadonlySet<string> {
  const text = readText("/proc/self/mountinfo") ?? "";
  if (text !== table.text) {
    const points = parseMounts(text).flatMap(({ type, point }) => (LOCAL.test(type) ? [] : point));
    table = { text, points: new Set(points) };
  }
  return table.points;
}

/** Follows the path as the kernel would, and stops short of any of these mount points. */
function crosses(path: string, points: ReadonlySet<string>): boolean {
  const names = path.split("/");
  let [at, links] = ["/", 0];
  for (let name = names.shift(); name !== undefined && links < MAX_LINKS; name = names.shift()) {
    if (name === "..") at = dirname(at);
    if (name === "" || name === "." || name === "..") continue;
    const next = at === "/" ? `/${name}` : `${at}/${name}`;
    if (points.has(next)) return true;
    const stats = lstatSync(next, { throwIfNoEntry: false });
    if (stats === undefined) return false;
    if (!stats.isSymbolicLink()) {
      at = next;
      continue;
    }
    // Its links lead to any file system, whatever their text says.
    if (next.startsWith("/proc/")) return true;
    const target = readlinkSync(next);
    if (target.startsWith("/")) at = "/";
    names.unshift(...target.split("/"));
    links++;
  }
  return false;
}
