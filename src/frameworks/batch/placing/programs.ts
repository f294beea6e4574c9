/** What a component's slots run: their program, and each task's variables and files. */
import { ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { Launch } from "../../../protocol/messages.ts";
import { hostAndPort, type Program, type TaskSpec, toVariable } from "../../../protocol/slot.ts";
import type { OpenSlot } from "../scheduler.ts";
import { type Component, indexOf, type Job, NO_TRIES } from "../state/job.ts";
import { isSlurmPathOwn, slurmPath, slurmProgram, slurmVariables } from "./slurm.ts";

/** `places` has the offer of each of the slots, which in a gang are in order of rank. */
export function launchesOf(
  job: Job,
  component: Component,
  places: readonly Offer[],
  slots: Launch["slots"],
  leaderPort: number | undefined,
): Launch[] {
  const { slurm, gang } = component.spec;
  const program = programOf(job, component, places, leaderPort);
  if (!slurm) return [{ program, slots }];
  const hosts = places.map(({ host }) => host);
  const launches = new Map<string | boolean, Launch>();
  for (const [rank, slot] of slots.entries()) {
    const host = hosts[rank] as string;
    ensure(launches, gang ? rank === 0 : host, () => ({
      program: gang ? slurmProgram(program, rank, hosts) : slurmProgram(program, 0, [host]),
      slots: [],
    })).slots.push(slot);
  }
  return [...launches.values()];
}

function programOf(
  job: Job,
  { spec }: Component,
  places: readonly Offer[],
  leaderPort?: number,
): Program {
  const env: Record<string, string> = {
    ...spec.env,
    ALLOT_JOB_ID: `${job.id}`,
    ALLOT_COMPONENT: spec.name,
  };
  if (leaderPort !== undefined) {
    env.ALLOT_GANG_SIZE = `${places.length}`;
    env.ALLOT_GANG_HOSTS = places.map(({ host }) => host).join(",");
    env.ALLOT_GANG_LEADER = hostAndPort(places[0]?.host ?? "", leaderPort);
  }
  const { command, script, cwd, graceMs, timeLimitMs, onPreempt = "auto", stdin, framework } = spec;
  return {
    ...{ user: job.user, command, script, env, cwd, graceMs, timeLimitMs, onPreempt, stdin },
    image: spec.imageDigest,
    attach: framework === undefined ? undefined : { as: "framework", framework, role: job.role },
    service: framework !== undefined || undefined,
  };
}

export function taskOf(
  job: Job,
  component: Component,
  ordinal: number,
  id: string,
  { agent, ports = [] }: OpenSlot,
): TaskSpec {
  const { spec } = component;
  const { entries, replace, command, stdout, stderr, gang } = spec;
  const index = `${indexOf(component, ordinal)}`;
  const { attempts, checkpoint, spentMs } = component.tries.get(ordinal) ?? NO_TRIES;
  const env: Record<string, string> = { ALLOT_TASK_INDEX: index, ALLOT_ATTEMPT: `${attempts + 1}` };
  for (const [i, name] of Object.keys(spec.ports ?? {}).entries()) {
    env[`ALLOT_PORT_${toVariable(name)}`] = `${ports[i]}`;
  }
  const task: TaskSpec = { id, env, checkpoint, spentMs };
  if (spec.slurm && gang && ordinal > 0) return task;
  const slurm = spec.slurm && {
    job,
    env: spec.env,
    index,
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
    const path = pattern?.replaceAll("{job}", `${job.id}`).replaceAll("{index}", index);
    return slurm && path ? slurmPath(path, slurm) : path;
  };
  const isOwn = (path?: string): boolean =>
    path === undefined || path.includes("{index}") || (!!slurm && (gang || isSlurmPathOwn(path)));
  // Tasks that share a file must not wipe each other's output.
  const isShared = component.size > 1 && !(isOwn(stdout) && isOwn(stderr));
  return {
    ...task,
    stdout: expand(stdout),
    stderr: expand(stderr),
    append: attempts > 0 || isShared,
  };
}
