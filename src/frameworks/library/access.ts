/** What a user's scheduler or executor may say and hear. Both relays enforce it, frame by frame. */
import {
  type Address,
  address,
  EVERYONE,
  kindOf,
  toToken,
  workerAddress,
  workersOf,
  workerTest,
} from "../../protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../protocol/codec.ts";
import { type FrameworkMessage, frameworkMessageSchema } from "../../protocol/messages.ts";

/** Who a scheduler acts as. */
export interface Identity {
  readonly framework: string;
  readonly user: string;
  readonly admin: boolean;
  /** Besides the one of the user's own name. */
  readonly roles: readonly string[];
}

export interface Access {
  /** Stamped on all that it sends. */
  readonly address: Address;
  /** What it listens on, its own address included. */
  readonly groups: readonly Address[];
  hears(from: Address): boolean;
  /** The payload to publish, or why there is none. */
  pass(to: Address, payload: Uint8Array): Uint8Array | string;
}

export function refuseRole(
  { user, admin, roles }: Omit<Identity, "framework">,
  role: string,
): string | undefined {
  if (admin || role === user || roles.includes(role)) return undefined;
  return `${user} may not use the role ${role}, only ${[...new Set([user, ...roles])].join(", ")}`;
}

export function schedulerAccess(identity: Identity, instance: string): Access {
  const own = address("framework", identity.framework, instance);
  const isWorker = workerTest(identity.framework);
  return {
    address: own,
    groups: [own, address("framework", identity.framework), EVERYONE],
    hears: (from) => kindOf(from) === "master" || isWorker(from),
    pass(to, payload) {
      if (isWorker(to)) return payload;
      return kindOf(to) === "master" ? toMaster(identity, payload) : `it may not reach ${to}`;
    },
  };
}

export function workerAccess(agentId: string, framework: string, task: string): Access {
  const own = workerAddress(agentId, framework, task);
  const schedulers = `framework.${toToken(framework)}.`;
  return {
    address: own,
    groups: [own, workersOf(framework)],
    hears: (from) => from.startsWith(schedulers),
    pass: (to, payload) => (to.startsWith(schedulers) ? payload : `it may not reach ${to}`),
  };
}

function toMaster(identity: Identity, payload: Uint8Array): Uint8Array | string {
  const decoded = decodeFrame(payload);
  if ("problem" in decoded) return decoded.problem;
  const { frame } = decoded;
  // A leader stands down on hearing of a newer epoch, so a user's word for one is not passed on.
  if (frame.type === "hello") return encodeFrame({ ...frame, epoch: 0 });
  if (frame.type !== "data") return `it may not send a frame of type ${frame.type}`;
  for (const each of frame.messages) {
    const { data, error } = frameworkMessageSchema.safeParse(each);
    const problem = data
      ? refuseMessage(identity, data)
      : `bad message: ${error.issues[0]?.message}`;
    if (problem !== undefined) return problem;
  }
  return payload;
}

function refuseMessage(identity: Identity, message: FrameworkMessage): string | undefined {
  const { framework, user, admin } = identity;
  if (admin) return undefined;
  if (message.type === "propose") {
    const { demand, program, task } = message;
    const slots = [{ id: task.id, offer: "", resources: demand.resources, task }];
    return (
      refuseMessage(identity, { type: "demand", demand }) ??
      refuseMessage(identity, { type: "accept", launches: [{ program, slots }] })
    );
  }
  if (message.type === "demand") {
    const { demand } = message;
    if (demand.user !== user) return `a demand must be in the name of ${user}`;
    if (demand.interactive) return "only an admin's framework may preempt others";
    return refuseRole(identity, demand.role);
  }
  const launches = message.type === "accept" ? message.launches : [];
  for (const { program } of launches) {
    const { attach } = program;
    if (program.user !== user) return `${user} may not run a task as ${program.user}`;
    if (attach && (attach.as !== "worker" || attach.framework !== framework)) {
      return "a task may attach only as an executor of its own framework";
    }
  }
  const tasks =
    message.type === "extend"
      ? message.tasks
      : launches.flatMap(({ slots }) => slots.flatMap(({ task }) => task ?? []));
  // Checkpoints are stored by name, with no owner.
  return tasks.some(({ checkpoint }) => checkpoint !== undefined)
    ? "only an admin's framework may start from a checkpoint"
    : undefined;
}
