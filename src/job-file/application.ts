/** What only an application may say, and what it may not. */
import { type ComponentSpec, taskCount } from "../protocol/job-spec.ts";
import { toVariable } from "../protocol/slot.ts";
import { InputError, quote } from "./errors.ts";
import type { Fields } from "./keys.ts";

export const ONLY_INSIDE = ["service", "calls", "ready", "update", "volumes", "route"] as const;

export const ONLY_OUTSIDE = {
  array: "give its instances as count",
  gang: "it is placed all or nothing anyway",
  slurm: "submit the script as a job of its own",
  exclusive: "ask for the resources that it needs",
  exclude: "name the agents that will do with require",
  warn: "an instance gets SIGTERM, and then its grace",
  requeue: "its instances are placed again anyway",
  append: "its instances always add to their files",
  umask: "set it in the command",
  limits: "set them in the command",
} as const;

/** False, or an empty list, asks for nothing. */
function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

export function checkKeys(fields: Fields, isApplication: boolean): void {
  if (!isApplication) {
    const stray = ONLY_INSIDE.find((key) => isSet(fields[key]));
    if (stray === undefined) return;
    const problem = "is for an application; give the job a type: transactional, big-data or auto";
    throw new InputError(problem, [stray]);
  }
  for (const [key, remedy] of Object.entries(ONLY_OUTSIDE)) {
    const value = fields[key as keyof Fields];
    const isSwitch = key === "requeue" || key === "append" || key === "umask";
    if (isSwitch ? value === undefined : !isSet(value)) continue;
    throw new InputError(`is not for an application (a job with a type): ${remedy}`, [key]);
  }
  if (fields.mem === "all")
    throw new InputError("all is not for an application (a job with a type)", ["mem"]);
  if (fields.onPreempt === "checkpoint") {
    throw new InputError("checkpoint is not for an application (a job with a type)", ["onPreempt"]);
  }
  if (fields.update?.surge && !fields.service) {
    throw new InputError("is only for a service", ["update", "surge"]);
  }
  if (fields.update?.surge && isSet(fields.volumes)) {
    throw new InputError("cannot go with volumes, as two instances would share them", [
      "update",
      "surge",
    ]);
  }
  if (fields.ready?.restartAfterMs && !fields.service) {
    throw new InputError("is only for a service, as nothing else is restarted", [
      "ready",
      "restartAfter",
    ]);
  }
  if (fields.route && !fields.service) throw new InputError("is only for a service", ["route"]);
  if (fields.service && fields.retries) {
    throw new InputError("is not for a service, which is always restarted", ["retries"]);
  }
}

export function checkPorts(spec: ComponentSpec, isApplication: boolean): void {
  const { ports = {}, ready, maxPerAgent = 1, gang } = spec;
  if (ready && !("command" in ready)) {
    const [kind, port] = "tcp" in ready ? ["tcp", ready.tcp] : ["http", ready.http];
    if (typeof port === "string" && !Object.hasOwn(ports, port)) {
      const known = Object.keys(ports).join(", ") || "none";
      throw new InputError(`no port is named ${quote(port)}; ports has ${known}`, ["ready", kind]);
    }
  }
  const fixed = Object.values(ports).find((port) => port !== null);
  if (fixed === undefined) return;
  const fact = `port ${fixed} is fixed, so only one task fits on a host`;
  if (maxPerAgent > 1) throw new InputError(`cannot be ${maxPerAgent}: ${fact}`, ["maxPerAgent"]);
  const agents = spec.require.name?.length ?? Infinity;
  if ((gang || isApplication) && taskCount(spec) > agents) {
    const need = `${taskCount(spec)} must run at once, and require names ${agents}`;
    throw new InputError(`${fact}; ${need}. Let the port be assigned`, ["ports"]);
  }
}

export function checkWaits(components: readonly ComponentSpec[]): void {
  const services = new Set(components.filter(({ service }) => service).map(({ name }) => name));
  for (const spec of components) {
    for (const key of ["after", "afterAny"] as const) {
      const service = spec[key].find((name) => services.has(name));
      if (service === undefined) continue;
      const problem = `${service} is a service, and never ends; to wait until it is ready, use calls`;
      throw new InputError(problem, [spec.name, key]);
    }
  }
}

/** Refuses callees whose addresses would land in one variable of a caller. */
export function checkAddresses(components: readonly ComponentSpec[]): void {
  const portsOf = new Map(components.map(({ name, ports = {} }) => [name, Object.keys(ports)]));
  for (const { name, calls = [] } of components) {
    const owners = new Map<string, string>();
    for (const callee of calls) {
      for (const port of portsOf.get(callee) ?? []) {
        const variable = `ALLOT_ADDR_${toVariable(callee)}_${toVariable(port)}`;
        const other = owners.get(variable);
        if (other !== undefined) {
          const problem = `${other} and ${callee} would both be in ${variable}; rename one`;
          throw new InputError(problem, [name, "calls"]);
        }
        owners.set(variable, callee);
      }
    }
  }
}
