/** Turns a TaskInfo into a slot and a program, or says what is wrong with it. */
import type { Launch } from "../../protocol/messages.ts";
import {
  fits,
  fromQuantities,
  isKeyName,
  isNone,
  type Resources,
} from "../../protocol/resources.ts";
import type { CommandInfo, TaskInfo } from "./messages.ts";

const DEFAULT_GRACE_MS = 3000;

/**
 * Its arguments are four for each URI, then `--` and the command, so no text of the framework's is
 * ever read as shell.
 */
const FETCH_AND_RUN = `
export MESOS_SANDBOX="$ALLOT_SANDBOX"
while [ "$1" != -- ]; do
  file="./$2"
  mkdir -p "$(dirname "$file")"
  case "$1" in
    /*) cp "$1" "$file" ;;
    *) if command -v curl >/dev/null; then curl -fsSL -o "$file" "$1"; else wget -qO "$file" "$1"; fi ;;
  esac || exit
  if [ "$3" = true ]; then chmod +x "$file"
  elif [ "$4" = true ]; then case "$file" in
    *.tar | *.tar.gz | *.tgz | *.tar.bz2 | *.tbz2 | *.tar.xz | *.txz) tar -xf "$file" ;;
    *.gz) gzip -df "$file" ;;
    *.zip) unzip -oq "$file" ;;
  esac; fi || exit
  shift 4
done
shift
exec "$@"`;

/** What the offers of one ACCEPT have left. */
interface Available {
  readonly agentId: string;
  readonly offerId: string;
  readonly hasDisk: boolean;
  readonly resources: Resources;
  readonly ports: ReadonlySet<number>;
}

export function toLaunch(task: TaskInfo, available: Available, user: string): Launch | string {
  const { command, task_id, kill_policy, max_completion_time } = task;
  const problem = findProblem(task, available, user);
  if (problem !== undefined || command === undefined) return problem ?? "A task needs a command";
  const wanted = readResources(task, available);
  if (typeof wanted === "string") return wanted;
  const fetches = readUris(command);
  if (typeof fetches === "string") return fetches;
  const { value = "", shell = true, environment } = command;
  const argv = shell ? ["/bin/sh", "-c", value] : [value, ...command.arguments.slice(1)];
  const graceNs = kill_policy?.grace_period?.nanoseconds;
  const id = task_id.value;
  return {
    program: {
      user,
      command: ["/bin/sh", "-c", FETCH_AND_RUN, "mesos-task", ...fetches, "--", ...argv],
      env: Object.fromEntries(
        (environment?.variables ?? []).map(({ name, value = "" }) => [name, value]),
      ),
      graceMs: graceNs === undefined ? DEFAULT_GRACE_MS : graceNs / 1e6,
      timeLimitMs: max_completion_time && max_completion_time.nanoseconds / 1e6,
      // A Mesos framework knows no state for a frozen task.
      onPreempt: "requeue",
    },
    slots: [
      { id, offer: available.offerId, ...wanted, task: { id, stdout: "stdout", stderr: "stderr" } },
    ],
  };
}

export function isTaskId(id: string): boolean {
  const bytes = new TextEncoder().encode(id).length;
  return bytes <= 255 && !["", ".", ".."].includes(id) && !/[/\\\p{Cc}]/u.test(id);
}

function findProblem(task: TaskInfo, { agentId }: Available, user: string): string | undefined {
  const { command, container, kill_policy, max_completion_time } = task;
  if (!isTaskId(task.task_id.value))
    return "A task's id must be 1 to 255 bytes, with no slash or control character";
  if (task.agent_id.value !== agentId) return `The offers are for agent ${agentId}`;
  const unsupported = Object.entries({
    executor: task.executor,
    health_check: task.health_check,
    check: task.check,
    limits: task.limits[0],
    container:
      container && (container.type === "DOCKER" || container.mesos?.image || container.volumes[0]),
    "a secret in the environment": command?.environment?.variables.some(
      ({ type }) => type === "SECRET",
    ),
  }).find(([, isUsed]) => isUsed);
  if (unsupported !== undefined) return `allot does not support ${unsupported[0]}`;
  if (command !== undefined && !command.value) return "The command has no value";
  if ((command?.user || user) !== user) return `Tasks of this framework run as ${user}`;
  const durations = [kill_policy?.grace_period, max_completion_time];
  const isBad = (duration?: { nanoseconds: number }): boolean =>
    duration !== undefined && !(duration.nanoseconds >= 0 && duration.nanoseconds < Infinity);
  return durations.some(isBad) ? "A duration must not be negative" : undefined;
}

function readResources(
  { resources: listed }: TaskInfo,
  available: Available,
): { resources: Resources; ports: number[] } | string {
  const quantities: Record<string, number> = {};
  const ports = new Set<number>();
  for (const { name, scalar, ranges, role = "*", reservations = [], ...rest } of listed) {
    const { disk, reservation, revocable } = rest;
    if (role !== "*" || disk || reservation || revocable || reservations.length > 0) {
      return "allot does not support reserved or revocable resources, or volumes";
    }
    if (name === "ports" && ranges !== undefined) {
      for (const { begin, end } of ranges.range) {
        for (let port = begin; port <= end; port += 1) {
          if (!available.ports.has(port)) return `Port ${port} is not in the offers`;
          ports.add(port);
        }
      }
    } else if (
      scalar === undefined ||
      !isKeyName(name) ||
      !(scalar.value >= 0 && scalar.value < 1e12)
    ) {
      return `The resource ${name} is invalid`;
    } else if (name !== "disk" || available.hasDisk) {
      quantities[name] = (quantities[name] ?? 0) + scalar.value;
    }
  }
  const resources = fromQuantities(quantities);
  if (isNone(resources)) return "A task must use some resource";
  if (!Number.isInteger(quantities.gpus ?? 0)) return "GPUs are whole";
  if (!fits(resources, available.resources))
    return "The task uses more resources than the offers have left";
  return { resources, ports: [...ports] };
}

function readUris({ uris }: CommandInfo): string[] | string {
  const words: string[] = [];
  for (const { value, executable = false, extract = true, output_file } of uris) {
    const source = value.replace(/^file:\/\/(localhost)?/, "");
    if (!/^(\/|(https?|ftps?):\/\/)/.test(source)) return `allot cannot fetch ${value}`;
    const path = source.replace(/[?#].*/, "");
    const file = output_file || path.split("/").at(-1);
    if (!file || file.startsWith("/") || file.split("/").includes("..")) {
      return `${value} needs an output_file within the sandbox`;
    }
    words.push(source, file, `${executable}`, `${extract}`);
  }
  return words;
}
