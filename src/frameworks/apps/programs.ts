/** What an instance runs: its slot's program, its tasks, and the addresses that they get. */
import { pack } from "../../protocol/codec.ts";
import type { ComponentSpec } from "../../protocol/job-spec.ts";
import {
  type Addresses,
  hostAndPort,
  type Program,
  type TaskSpec,
  toVariable,
} from "../../protocol/slot.ts";
import { type Application, type Instance, isWanted, type Seat, wanted } from "./application.ts";

/** An empty slot outlasts a back-off, a failover and a slow callee. Past this, it is placed anew. */
export const KEEP_MS = 30 * 60_000;

/** The command and environment go with each task, so that changing them keeps the slot. */
export function programOf(user: string, spec: ComponentSpec): Program {
  const { script, cwd, graceMs, timeLimitMs, imageDigest, service } = spec;
  // Callers would hang on one that was frozen, so that takes asking for.
  const onPreempt = spec.onPreempt === "suspend" ? "suspend" : "requeue";
  const kept = { script, cwd, graceMs, timeLimitMs, service, image: imageDigest };
  return { ...kept, user, command: [], env: {}, onPreempt, keepMs: KEEP_MS };
}

export function isSameData(a: unknown, b: unknown): boolean {
  const [one, other] = [pack(a), pack(b)];
  return one.length === other.length && one.every((byte, at) => byte === other[at]);
}

/** Whether a slot that was made for one version will do for another. */
export function sharesSlot(a: ComponentSpec, b: ComponentSpec): boolean {
  const needs = (spec: ComponentSpec): unknown => {
    const { resources, ports, require, maxPerAgent } = spec;
    return [programOf("", spec), resources, ports, require, maxPerAgent];
  };
  return a === b || isSameData(needs(a), needs(b));
}

export function endpointsOf({ host, ports }: Seat): Record<string, string> {
  return Object.fromEntries(
    Object.entries(ports).map(([port, at]) => [port, hostAndPort(host, at)]),
  );
}

/** Of the instances that it calls, in the order of their indices. */
export function addressesFor(
  app: Application,
  groups: ReadonlyMap<string, readonly Instance[]>,
  { calls = [] }: ComponentSpec,
): Addresses {
  const listsOf = (callee: string): Record<string, string[]> => {
    const named = Object.keys(wanted(app, callee)?.spec.ports ?? {});
    const lists = new Map<string, string[]>(named.map((port) => [port, []]));
    for (const instance of groups.get(callee) ?? []) {
      if (!instance.slot?.isPublished || !isWanted(app, instance)) continue;
      for (const [port, endpoint] of Object.entries(endpointsOf(instance.slot))) {
        if (lists.has(port)) lists.get(port)?.push(endpoint);
        else lists.set(port, [endpoint]);
      }
    }
    return Object.fromEntries(lists);
  };
  return Object.fromEntries(calls.map((callee) => [callee, listsOf(callee)]));
}

export function taskOf(
  { assignment: { job } }: Application,
  { index, attempts, attempt, slot }: Instance,
  spec: ComponentSpec,
  addresses: Addresses,
): TaskSpec {
  const { ports } = slot as Seat;
  const env: Record<string, string> = {
    ...spec.env,
    ALLOT_JOB_ID: `${job}`,
    ALLOT_COMPONENT: spec.name,
    ALLOT_TASK_INDEX: `${index}`,
    ALLOT_ATTEMPT: `${attempts + 1}`,
  };
  for (const [name, port] of Object.entries(ports))
    env[toVariable(`ALLOT_PORT_${name}`)] = `${port}`;
  for (const [callee, lists] of Object.entries(addresses)) {
    for (const [name, list] of Object.entries(lists)) {
      env[toVariable(`ALLOT_ADDR_${callee}_${name}`)] = list.join(",");
    }
  }
  const { replace } = spec;
  const entry = spec.entries?.[index];
  if (entry !== undefined) env.ALLOT_ENTRY = entry;
  const fill = (word: string): string =>
    entry === undefined || replace === undefined ? word : word.split(replace).join(entry);
  const expand = (path?: string): string | undefined =>
    path?.replaceAll("{job}", `${job}`).replaceAll("{index}", `${index}`);
  // Instances that share a file must not wipe each other's output, and a count can grow.
  const isShared = [spec.stdout, spec.stderr].some((path) => path?.includes("{index}") === false);
  return {
    id: attempt as string,
    command: spec.command.map(fill),
    env,
    stdout: expand(spec.stdout),
    stderr: expand(spec.stderr),
    append: attempts > 0 || isShared,
    ready: readyOf(spec, ports),
    addresses,
  };
}

function readyOf({ ready }: ComponentSpec, ports: Seat["ports"]): TaskSpec["ready"] {
  const numberOf = (port: string | number): number =>
    typeof port === "number" ? port : (ports[port] as number);
  if (ready === undefined || "command" in ready) return ready;
  return "tcp" in ready ? { tcp: numberOf(ready.tcp) } : { ...ready, http: numberOf(ready.http) };
}
