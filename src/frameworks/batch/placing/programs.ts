/** What a component's slots run: their program, and each task's variables and files. */

import { pack } from "../../../protocol/codec.ts";
import { ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Launch } from "../../../protocol/messages.ts";
import {
  type Addresses,
  hostAndPort,
  type Program,
  type TaskSpec,
  toVariable,
} from "../../../protocol/slot.ts";
import type { OpenSlot } from "../scheduler.ts";
import type { Instance, KeptSlot } from "../state/application.ts";
import { type Component, indexOf, specOf, triesOf } from "../state/component.ts";
import { componentSeenBy } from "../state/instances.ts";
import { attemptId, isApplication, type Job } from "../state/job.ts";
import type { Place } from "./places.ts";
import { isSlurmPathOwn, slurmPath, slurmProgram, slurmVariables } from "./slurm.ts";
import { sizeVariables } from "./slurm-sizes.ts";
import { tokenOf } from "./tokens.ts";

/** An instance's empty slot outlasts a back-off, a failover and a slow callee. */
export const KEEP_MS = 30 * 60_000;

/** `places` has the place of each of the slots, which in a gang are in order of rank. */
export function launchesOf(
  job: Job,
  component: Component,
  places: readonly Place[],
  slots: Launch["slots"],
  leaderPort: number | undefined,
  secrets: Readonly<Record<string, string>> | undefined,
): Launch[] {
  const { spec } = component;
  const offers = places.map(({ offer }) => offer);
  const program = programOf(job, component, offers, leaderPort);
  Object.assign(program.env, secrets);
  // A container's dump would put its memory, secrets and all, in the store.
  if (secrets && program.image && program.onPreempt === "auto") program.onPreempt = "requeue";
  if (!spec.slurm) return [{ program, slots }];
  const programOn = (nodes: readonly Place[], rank: number): Program => {
    const sized = { ...program, env: { ...program.env, ...sizeVariables(spec, nodes) } };
    return slurmProgram(
      sized,
      rank,
      nodes.map(({ offer }) => offer),
    );
  };
  const launches = new Map<string | boolean, Launch>();
  for (const [rank, slot] of slots.entries()) {
    const place = places[rank] as Place;
    ensure(launches, spec.gang ? rank === 0 : place.offer.agentId, () => ({
      program: spec.gang ? programOn(places, rank) : programOn([place], 0),
      slots: [],
    })).slots.push(slot);
  }
  return [...launches.values()];
}

function sharedEnvOf(job: Job, { env, name }: ComponentSpec): Record<string, string> {
  return { ...env, ALLOT_JOB_ID: `${job.id}`, ALLOT_COMPONENT: name };
}

function programOf(
  job: Job,
  { spec }: Component,
  places: readonly Offer[],
  leaderPort?: number,
): Program {
  const env = sharedEnvOf(job, spec);
  if (leaderPort !== undefined) {
    env.ALLOT_GANG_SIZE = `${places.length}`;
    env.ALLOT_GANG_HOSTS = places.map(({ host }) => host).join(",");
    env.ALLOT_GANG_LEADER = hostAndPort(places[0]?.host ?? "", leaderPort);
  }
  const { command, script, cwd, graceMs, timeLimitMs, onPreempt = "auto", stdin, framework } = spec;
  return {
    ...{ user: job.user, command, script, env, cwd, graceMs, timeLimitMs, onPreempt, stdin },
    image: spec.imageDigest,
    warn: spec.warn,
    umask: spec.umask,
    limits: spec.limits,
    send: spec.send,
    collect: spec.collect,
    mounts: spec.mounts,
    attach: framework === undefined ? undefined : { as: "framework", framework, role: job.role },
    service: framework !== undefined || undefined,
  };
}

export function taskOf(
  job: Job,
  component: Component,
  ordinal: number,
  id: string,
  { agent, ports = [] }: Pick<OpenSlot, "agent" | "ports">,
): TaskSpec {
  const spec = specOf(component, ordinal);
  const { entries, replace, command, stdout, stderr, gang } = spec;
  const index = `${indexOf(component, ordinal)}`;
  const { attempts, checkpoint, spentMs } = triesOf(component, ordinal);
  const env: Record<string, string> = { ALLOT_TASK_INDEX: index, ALLOT_ATTEMPT: `${attempts + 1}` };
  const secret = spec.service || spec.framework ? undefined : job.origin?.secret;
  if (secret) env.ALLOT_JOB_TOKEN = tokenOf(secret, id, job.components.indexOf(component), ordinal);
  for (const [i, name] of Object.keys(spec.ports ?? {}).entries()) {
    env[`ALLOT_PORT_${toVariable(name)}`] = `${ports[i]}`;
  }
  const task: TaskSpec = { id, env, checkpoint, spentMs };
  if (mayOverlap(component, ordinal)) task.mayOverlap = true;
  if (spec.slurm && gang && ordinal > 0) return task;
  const slurm = spec.slurm && {
    job,
    env: spec.env,
    index,
    id: spec.firstTaskId && spec.firstTaskId + ordinal,
    host: agent.host,
    earlierAttempts: attempts,
  };
  if (slurm) Object.assign(env, slurmVariables(slurm));
  const entry = entries?.[ordinal];
  if (entry !== undefined) {
    env.ALLOT_ENTRY = entry;
    if (replace !== undefined)
      task.command = command.map((word) => word.split(replace).join(entry));
  }
  if (stdout === undefined && stderr === undefined) return task;
  const expand = (pattern?: string): string | undefined => {
    const path = pattern
      ?.replaceAll("{job}", `${job.id}`)
      .replaceAll("{index}", index)
      .replaceAll("{component}", spec.name);
    return slurm && path ? slurmPath(path, slurm) : path;
  };
  const isOwn = (path?: string): boolean =>
    path === undefined || path.includes("{index}") || (!!slurm && (gang || isSlurmPathOwn(path)));
  // Tasks that share a file must not wipe each other's output, and an application can grow.
  const isShared = (component.size > 1 || isApplication(job)) && !(isOwn(stdout) && isOwn(stderr));
  return {
    ...task,
    stdout: expand(stdout),
    stderr: expand(stderr),
    append: (spec.append ?? attempts > 0) || isShared,
  };
}

/** Whether it may work on behind a partition. A service's first instance may become its only one. */
function mayOverlap(component: Component, ordinal: number): boolean {
  const { service, gang, retries } = specOf(component, ordinal);
  // An update runs an application's tasks again, and a gang's run again for each other's sake.
  if (component.replicas) return service === true && ordinal > 0;
  return !gang && triesOf(component, ordinal).failures >= retries;
}

/** Of an instance's slot. The command and environment go with each task, so an update keeps it. */
export function keptProgramOf(user: string, spec: ComponentSpec): Program {
  const { script, cwd, graceMs, timeLimitMs, imageDigest, service, send, collect, mounts } = spec;
  // Callers would hang on one that was frozen, so that takes asking for.
  const onPreempt = spec.onPreempt === "suspend" ? "suspend" : "requeue";
  const kept = { script, cwd, graceMs, timeLimitMs, service, image: imageDigest };
  return { ...kept, send, collect, mounts, user, command: [], env: {}, onPreempt, keepMs: KEEP_MS };
}

/** Unlike in `isSameData`, the order of keys counts. */
export function packsAlike(a: unknown, b: unknown): boolean {
  const [one, other] = [pack(a), pack(b)];
  return one.length === other.length && one.every((byte, at) => byte === other[at]);
}

/** Whether a slot that was made for one version of a component will do for another. */
export function sharesSlot(a: ComponentSpec, b: ComponentSpec): boolean {
  const needs = (spec: ComponentSpec): unknown => {
    const { resources, gpuType, ports, require, maxPerAgent } = spec;
    return [keptProgramOf("", spec), resources, gpuType, ports, require, maxPerAgent];
  };
  return a === b || packsAlike(needs(a), needs(b));
}

/** The task that any job would have, with what its slot's program leaves out, and its callees. */
export function instanceTaskOf(
  job: Job,
  instance: Instance,
  attempt: number,
  addresses: Addresses,
): TaskSpec {
  const { agent, ports } = instance.slot as KeptSlot;
  const component = componentSeenBy(job, instance);
  const spec = specOf(component, instance.ordinal);
  const slot = { agent, ports: Object.values(ports) };
  const task = taskOf(job, component, instance.ordinal, attemptId(job, attempt), slot);
  const env = { ...sharedEnvOf(job, spec), ...task.env };
  for (const [callee, lists] of Object.entries(addresses)) {
    for (const [name, list] of Object.entries(lists))
      env[toVariable(`ALLOT_ADDR_${callee}_${name}`)] = list.join(",");
  }
  return {
    ...task,
    command: task.command ?? spec.command,
    env,
    ready: readyOf(spec, ports),
    addresses,
  };
}

function readyOf({ ready }: ComponentSpec, ports: KeptSlot["ports"]): TaskSpec["ready"] {
  const numberOf = (port: string | number): number =>
    typeof port === "number" ? port : (ports[port] as number);
  if (ready === undefined || "command" in ready) return ready;
  return "tcp" in ready
    ? { ...ready, tcp: numberOf(ready.tcp) }
    : { ...ready, http: numberOf(ready.http) };
}
