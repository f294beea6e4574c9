import type { Effect } from "../../src/actors/actor.ts";
import { APPS_ID, kindOf } from "../../src/protocol/address.ts";
import type { SimulatedCluster } from "../../src/simulator/cluster.ts";
import { STORE } from "../../src/simulator/network.ts";
import type { Random } from "../../src/simulator/random.ts";
import type { Shell } from "../../src/simulator/shell.ts";
import { STORM_MS } from "./scenario.ts";

/** How long the faults of one seed may leave a frame on its way. */
export const MAX_DELAY_MS = 2000;

/** With `leastMs`, its fault lasts at least that long, even past the end of the storm. */
type Mend = (() => void) & { readonly leastMs?: number };
type Fault = (storm: Storm, target: Shell) => Mend;

const nothing: Mend = () => {};

function weather(kind: "loss" | "duplication" | "delay"): Fault {
  return ({ cluster: { network }, random }) => {
    network[kind] = random.pick([0.02, 0.1, 0.4]);
    return () => {
      network[kind] = 0;
    };
  };
}

/** An executor is for its agent to start again. */
function revive(cluster: SimulatedCluster, { name, address }: Shell): Mend {
  return () => {
    if (kindOf(address) !== "executor" && !cluster.process(name).isAlive) cluster.restart(name);
  };
}

const crash: Fault = ({ cluster }, target) => {
  cluster.crash(target.name);
  return revive(cluster, target);
};

const partition: Fault = ({ cluster, random }, { name }) => {
  const names = cluster.processes.map((shell) => shell.name);
  const side = names.filter(
    (other) => other === name || random.chance(other.startsWith(`${name}/`) ? 0.8 : 0.1),
  );
  const some = [...names, STORE].filter((other) => !side.includes(other) && random.chance(0.5));
  const direction = random.pick(["both", "both", "outbound", "inbound"] as const);
  return cluster.partition(side, random.chance(0.4) ? some : undefined, direction);
};

/** Past the shorter time after which an agent is lost. */
const EXILE_MS = 6000;

/** A whole machine from everything or from the masters only; or the masters from everything. */
const exile: Fault = ({ cluster, random }) => {
  // As often as it has tasks, and more often for instances, which outlast the cut.
  const running = [...cluster.machines.values()].flatMap((machine) => machine.running);
  const instances = running.filter(({ process }) => process.framework === APPS_ID);
  const agent = random.pick([
    ...cluster.machines.keys(),
    ...[...running, ...instances, ...instances].map(({ machine }) => machine),
  ]);
  const machine = [agent, `${agent}/executor`];
  const masters = cluster.processes.map(({ name }) => name).filter((name) => /^master/.test(name));
  const [side, others] = random.pick([[machine], [machine], [machine, masters], [masters]]);
  return Object.assign(cluster.partition(side, others), { leastMs: EXILE_MS });
};

/** Nothing starts there, while what has started runs on. */
const breakMachine: Fault = ({ cluster, random }) => {
  const machine = random.pick([...cluster.machines.values()]);
  cluster.emit({ type: "fault", kind: "broken-agent", detail: machine.name });
  machine.problem = "it is broken";
  return () => {
    machine.problem = null;
  };
};

/** A task fills its agent's disk, and is stopped. Until room is made, nothing starts or is stored. */
const diskHog: Fault = ({ cluster, random }) => {
  const machine = random.pick([...cluster.machines.values()]);
  const disk = cluster.disk(machine.name, "local");
  cluster.emit({ type: "fault", kind: "disk-hog", detail: machine.name });
  disk.full = true;
  machine.problem = "its disk is full";
  if (machine.running.length > 0) machine.stopFor("out-of-disk", random.pick(machine.running));
  return () => {
    disk.full = false;
    machine.problem = null;
  };
};

/** A task that reserved no memory takes it all, and is stopped. Meanwhile some starts fail. */
const memoryHog: Fault = ({ cluster, random }) => {
  const machine = random.pick([...cluster.machines.values()]);
  const hogs = machine.running.filter(({ process }) => !process.resources.mem);
  cluster.emit({ type: "fault", kind: "memory-hog", detail: machine.name });
  if (hogs.length > 0) machine.stopFor("out-of-memory", random.pick(hogs));
  machine.refuses = () => (random.chance(0.3) ? { reason: "agent-overloaded" } : undefined);
  return () => {
    machine.refuses = () => undefined;
  };
};

const FAULTS: readonly Fault[] = [
  crash,
  crash,
  crash,
  partition,
  partition,
  weather("loss"),
  weather("duplication"),
  weather("delay"),
  ({ cluster }, { name }) => cluster.pause(name),
  ({ cluster, random }, { name }) => {
    const byMs = random.pick([-86_400_000, -5000, 5000, 86_400_000]);
    cluster.stepWallClock(name, byMs);
    // On a clock that stayed a day behind, a job would rightly wait a day for its begin time.
    return byMs < -5000 ? () => cluster.stepWallClock(name, -byMs) : nothing;
  },
  ({ cluster, random }) => {
    const disk = random.pick(cluster.disks);
    cluster.emit({ type: "fault", kind: "full-disk", detail: disk.name });
    disk.full = true;
    return () => {
      disk.full = false;
    };
  },
  ({ cluster, random, usualStoreMs }) => {
    const store = random.pick([...cluster.disks, cluster.lease]);
    const detail = "name" in store ? store.name : "lease";
    cluster.emit({ type: "fault", kind: "slow-store", detail });
    store.latencyMs = [100, 2000];
    if (store === cluster.lease) cluster.lease.silence = 0.5;
    return () => {
      store.latencyMs = usualStoreMs;
      cluster.lease.silence = 0;
    };
  },
  ({ cluster, random }) => {
    const machine = random.pick([...cluster.machines.values()]);
    const agent = cluster.process(machine.name);
    const kind = random.pick(["power-loss", "agent-stop"]);
    cluster.emit({ type: "fault", kind, detail: machine.name });
    if (kind === "power-loss") machine.powerOff();
    else agent.deliver({ type: "stop" });
    return revive(cluster, agent);
  },
  breakMachine,
  breakMachine,
  diskHog,
  memoryHog,
  exile,
  exile,
  exile,
];

/** Faults do most harm just as a process has promised or begun something. */
function isEventful(effect: Effect): boolean {
  if (effect.type !== "send") return effect.type !== "log";
  return effect.frame.type === "data" && effect.frame.messages.length > 0;
}

/** The faults of one seed. One seed in ten has none, and is held to stricter checks. */
export class Storm {
  readonly cluster: SimulatedCluster;
  readonly random: Random;
  readonly usualStoreMs: SimulatedCluster["lease"]["latencyMs"];
  readonly #mends = new Set<Mend>();
  #isOver = false;
  #healAtMs = 0;

  constructor(cluster: SimulatedCluster, random: Random) {
    this.cluster = cluster;
    this.random = random;
    this.usualStoreMs = cluster.lease.latencyMs;
    cluster.network.delayMs = [1, MAX_DELAY_MS];
    const count = random.chance(0.1) ? 0 : random.int(1, 12);
    for (let planned = 0; planned < count; planned++) {
      cluster.agenda.after(random.int(0, STORM_MS), () => this.#aim(random.pick(FAULTS)));
    }
    const reviveSoon = (shell: Shell): void =>
      cluster.agenda.after(random.int(1, 1000), revive(cluster, shell));
    // Time has passed while the workloads were set up.
    for (const shell of cluster.processes) if (shell.status === "exited") reviveSoon(shell);
    cluster.observe((event) => {
      if (event.type === "exited") reviveSoon(cluster.process(event.name));
    });
  }

  heal(): void {
    this.#isOver = true;
    this.cluster.runFor(Math.max(0, this.#healAtMs - this.cluster.nowMs));
    for (const mend of this.#mends) mend();
    this.#mends.clear();
  }

  #aim(fault: Fault): void {
    const { cluster, random } = this;
    const kind = random.pick(["master", "framework", "agent", "executor"]);
    const isTarget = (shell: Shell): boolean => shell.isAlive && kindOf(shell.address) === kind;
    if (random.chance(0.4)) {
      const targets = cluster.processes.filter(isTarget);
      if (targets.length > 0) this.#strike(fault, random.pick(targets));
      return;
    }
    const disarm = cluster.observe((event) => {
      if (event.type !== "stepped" || !event.effects.some(isEventful)) return;
      const target = cluster.process(event.name);
      if (!isTarget(target) || random.chance(0.5)) return;
      disarm();
      cluster.agenda.after(random.int(0, 4), () => this.#strike(fault, target));
    });
  }

  #strike(fault: Fault, target: Shell): void {
    if (this.#isOver || !target.isAlive) return;
    const mend = fault(this, target);
    this.#mends.add(mend);
    this.#healAtMs = Math.max(this.#healAtMs, this.cluster.nowMs + (mend.leastMs ?? 0));
    const lastsMs = this.random.int(1, this.random.pick([100, 2000, 8000]));
    this.cluster.agenda.after((mend.leastMs ?? 0) + lastsMs, () => {
      if (this.#mends.delete(mend)) mend();
    });
  }
}
