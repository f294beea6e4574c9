/** Finds out who runs the cluster and how it fares, in a few seconds at most, whoever is dead. */
import type { Member } from "../../api/health.ts";
import { type Address, BATCH_ID, LEADER } from "../../protocol/address.ts";
import { type Census, FIRST_VERSION, type Vitals } from "../../protocol/census.ts";
import type { MasterRequest, Results } from "../../protocol/requests.ts";
import type { MasterStatus } from "../../protocol/views.ts";
import type { Bus } from "../../runtime/ports.ts";
import type { Requester } from "../../runtime/requests.ts";
import { callRoll, type Roll } from "./roll-call.ts";

/** Outlasts an election among masters. */
const LEADER_PATIENCE_MS = 2500;

type Place = Pick<Member, "name" | "host">;

/** What the cluster should have, by the folder of this gateway's master. */
export interface Roster {
  /** `local`: from `up`. `machines`: from `init`. `outside`: on somebody else's NATS. */
  readonly kind: "local" | "machines" | "outside";
  /** The id of the folder's own token. */
  readonly token?: string;
  readonly masters: readonly Place[];
  readonly schedulers: readonly Place[];
}

/** What only the master's process can tell. */
export interface Deployment {
  roster(): Roster;
  own(): Vitals;
  replicas(): Promise<Member[]>;
}

export interface Survey {
  readonly kind: Roster["kind"];
  /** Both are missing if no leader has answered. */
  readonly status: MasterStatus | undefined;
  readonly census: Census | undefined;
  readonly masters: Member[];
  readonly schedulers: Member[];
  readonly replicas: Member[];
  /** Of the masters that answered. */
  readonly machines: Vitals[];
}

interface Ports {
  readonly bus: Bus;
  /** For roll calls alone. */
  readonly self: Address;
  readonly requester: Requester;
  readonly deployment: Deployment | undefined;
}

const NOBODY: Roster = { kind: "local", masters: [], schedulers: [] };

export class Surveyor {
  readonly #ports: Ports;
  #running: Promise<Survey> | undefined;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** Those who ask at the same time share one. */
  survey(): Promise<Survey> {
    this.#running ??= this.#take().finally(() => {
      this.#running = undefined;
    });
    return this.#running;
  }

  async #take(): Promise<Survey> {
    const { bus, self, deployment } = this.#ports;
    const roster = deployment?.roster() ?? NOBODY;
    let wanted: readonly Place[] | undefined;
    const counting = this.#ask({ type: "census" }).then((census) => {
      wanted = mastersOf(roster, census);
      return census;
    });
    const isWhole = ({ masters, schedulers }: Roll): boolean =>
      wanted?.every(({ name }) => masters.has(name)) === true &&
      schedulers.size >= roster.schedulers.length &&
      [...schedulers.values()].some(({ isActive }) => isActive);
    const [status, census, roll, replicas = []] = await Promise.all([
      this.#ask({ type: "status" }),
      counting,
      callRoll(bus, self, isWhole),
      deployment?.replicas(),
    ]);
    // It hears nobody, not even itself, while NATS is down.
    const own = deployment?.own();
    if (own) roll.masters.set(own.name, own);
    const counted = census ?? (status && (await this.#askOldLeader(roll)));
    return {
      kind: roster.kind,
      status,
      census: counted,
      masters: listMasters(mastersOf(roster, census), roll, status?.leader, !census),
      schedulers: listSchedulers(roster, roll, counted?.oldSchedulers ?? []),
      replicas,
      machines: [...roll.masters.values()].sort(byPlace),
    };
  }

  async #ask<T extends MasterRequest>(request: T): Promise<Results[T["type"]] | undefined> {
    const options = { timeoutMs: LEADER_PATIENCE_MS };
    const answer = await this.#ports.requester.request(LEADER, request, options);
    return "result" in answer ? answer.result : undefined;
  }

  /** One of the first release only counts its agents and schedulers. */
  async #askOldLeader({ schedulers }: Roll): Promise<Census> {
    const [overview, frameworks] = await Promise.all([
      this.#ask({ type: "overview" }),
      this.#ask({ type: "listFrameworks" }),
    ]);
    const { unreachable = 0, lost = 0 } = overview?.agentsByState ?? {};
    const batch = frameworks?.find(({ id }) => id === BATCH_ID);
    const unheard = (isActive: boolean, count: number): { isActive: boolean }[] => {
      const heard = [...schedulers.values()].filter((one) => one.isActive === isActive);
      return Array.from({ length: count - heard.length }, () => ({ isActive }));
    };
    const none = { count: 0, named: [] };
    return {
      silent: { count: unreachable + lost, named: [] },
      unhealthy: none,
      filling: none,
      versions: [],
      oldSchedulers: [
        ...unheard(true, Number(batch?.state === "active")),
        ...unheard(false, batch?.standbys ?? 0),
      ],
      masters: [],
    };
  }
}

/** On somebody else's NATS each master may have a folder that knows of no other. */
function mastersOf({ kind, masters, token }: Roster, census: Census | undefined): Place[] {
  const enrolled = kind === "outside" ? (census?.masters ?? []) : [];
  const others = enrolled.filter((one) => one.token !== token);
  return [...others.map(({ name }) => ({ name, host: null })), ...masters];
}

function listMasters(
  wanted: readonly Place[],
  roll: Roll,
  leader: string | undefined,
  isLeaderOld: boolean,
): Member[] {
  const hosts = new Map(wanted.map(({ name, host }) => [name, host]));
  const names = new Set([...hosts.keys(), ...roll.masters.keys(), ...roll.standbys]);
  if (leader !== undefined) names.add(leader);
  const members = Array.from(names, (name): Member => {
    const vitals = roll.masters.get(name);
    const host = hosts.get(name) ?? vitals?.host ?? null;
    const isOld = name === leader ? isLeaderOld : roll.standbys.has(name);
    const version = vitals?.version ?? (isOld ? FIRST_VERSION : null);
    const state = name === leader ? "leading" : version === null ? "missing" : "standby";
    return { name, host, state, version };
  });
  return members.sort(byPlace);
}

/** A scheduler on any machine will do in the place of one that is expected on another. */
function listSchedulers(roster: Roster, roll: Roll, old: Census["oldSchedulers"]): Member[] {
  const stateOf = ({ isActive }: Pick<Vitals, "isActive">) => (isActive ? "active" : "standby");
  const heard = [...roll.schedulers.values()];
  const vacant = vacanciesOf(roster.schedulers, heard);
  const members: Member[] = [
    ...heard.map(
      (one) => ({ ...placeOf(one), state: stateOf(one), version: one.version }) as const,
    ),
    ...old.map(
      (one) =>
        ({ name: BATCH_ID, host: null, state: stateOf(one), version: FIRST_VERSION }) as const,
    ),
  ];
  const lacking = Math.max(0, roster.schedulers.length - members.length);
  for (const place of vacant.slice(0, lacking)) {
    // Nothing tells which of the vacant places the old ones have.
    const known = old.length === 0 ? place : { name: BATCH_ID, host: null };
    members.push({ ...known, state: "missing", version: null });
  }
  return members.sort(byPlace);
}

/** Each scheduler fills one place: that of its name if there is one, or else another on its host. */
function vacanciesOf(places: readonly Place[], heard: readonly Place[]): Place[] {
  const vacant = [...places];
  const fills = (one: Place, isByName: boolean): boolean => {
    const at = vacant.findIndex(
      ({ name, host }) => (host ?? one.host) === one.host && (!isByName || name === one.name),
    );
    return at >= 0 && vacant.splice(at, 1).length > 0;
  };
  for (const one of heard.filter((each) => !fills(each, true))) fills(one, false);
  return vacant;
}

function placeOf({ name, host }: Place): Place {
  return { name, host };
}

function byPlace(a: Place, b: Place): number {
  return `${a.name} ${a.host}`.localeCompare(`${b.name} ${b.host}`, "en", { numeric: true });
}
