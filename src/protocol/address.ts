/**
 * Who a frame is from or for: `kind.name.instance`, each part safe as a NATS subject token.
 * An address with `_` for a part names a group, which any number of processes may listen on.
 */
export type Address = `${Kind}.${string}.${string}`;

const KINDS = [
  "master",
  "agent",
  "executor",
  "framework",
  /** A framework's own executor: see `workerAddress`. */
  "worker",
  "gateway",
  /** Where an executor is polled by others. It is not on NATS: see host/peers/peer-bus.ts. */
  "peer",
  /** An agent's end of a spawned scheduler's way to the leader: `tunnel.AGENT.INSTANCE`. */
  "tunnel",
  /** Services beside an agent, named by its id. They answer requests, and are no actors. */
  "logs",
  "input",
  "monitor",
  "images",
  "all",
] as const;

export type Kind = (typeof KINDS)[number];

export const BATCH_ID = "batch";
/** The batch scheduler runs applications under this id. */
export const APPS_ID = "apps";
export const BUILT_IN_FRAMEWORKS: readonly string[] = [BATCH_ID, APPS_ID];

/** Whichever master leads. */
export const LEADER: Address = "master._._";
/** Whichever batch scheduler is active. */
export const BATCH: Address = "framework.batch._";
/** The leader, if it takes executors' check-ins. The first release does not listen here. */
export const CHECK_INS: Address = "master._.permits";
/** Every master, leading or not. */
export const MASTERS: Address = "master._.all";
/** Every gateway. */
export const GATEWAYS: Address = "gateway._._";
/** Every agent and framework: where a new leader announces itself. */
export const EVERYONE: Address = "all._._";

/** Escapes all but letters, digits and `-`, so that no text can act as a wildcard or a group. */
export function toToken(text: string): string {
  return text.replace(
    /[^A-Za-z0-9-]/g,
    (char) => `_${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function fromToken(token: string): string {
  if (!token.includes("_")) return token;
  return token.replace(/_([0-9a-f]{4})/g, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
}

/** Without an instance, this is the group of all instances of that name. */
export function address(kind: Kind, name: string, instance?: string): Address {
  return `${kind}.${toToken(name)}.${instance === undefined ? "_" : toToken(instance)}`;
}

export function kindOf(of: Address): Kind {
  return of.slice(0, of.indexOf(".")) as Kind;
}

export function nameOf(of: Address): string {
  return fromToken(of.slice(of.indexOf(".") + 1, of.lastIndexOf(".")));
}

export function instanceOf(of: Address): string {
  return fromToken(of.slice(of.lastIndexOf(".") + 1));
}

/** No escaped text holds it. */
const JOINT = "_-";

/** Named by its agent, so that the bus lets no other machine hear it or speak as it. */
export function workerAddress(agentId: string, framework: string, task: string): Address {
  return `worker.${toToken(agentId)}.${toToken(framework)}${JOINT}${toToken(task)}`;
}

/** The group of a framework's executors. */
export function workersOf(framework: string): Address {
  return `worker._.${toToken(framework)}${JOINT}`;
}

/** Tells the executors of this framework, and their group, from all others. */
export function workerTest(framework: string): (of: Address) => boolean {
  const own = `.${toToken(framework)}${JOINT}`;
  return (of) => of.startsWith("worker.") && of.startsWith(own, of.lastIndexOf("."));
}

export function taskOf(worker: Address): string {
  return fromToken(worker.slice(worker.lastIndexOf(JOINT) + JOINT.length));
}

/** Of one that came inside a message. */
export function isAddress(value: unknown): value is Address {
  return typeof value === "string" && /^[a-z]+(\.[\w-]{1,2000}){2}$/.test(value);
}

const PREFIX = "allot";

/** The sender is part of the subject, so the bus's own permissions can vouch for it. */
export function subjectFor(to: Address, from: Address): string {
  return `${PREFIX}.${to}.${from}`;
}

/** Matches every subject addressed to `to`. */
export function subjectFilter(to: Address): string {
  return `${PREFIX}.${to}.*.*.*`;
}

const SENDER = new RegExp(`^(?:[^.]*\\.){4}((?:${KINDS.join("|")})\\.[^.]+\\.[^.]+)`);

export function senderOf(subject: string): Address | undefined {
  return SENDER.exec(subject)?.[1] as Address | undefined;
}
