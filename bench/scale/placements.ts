/**
 * `placements AGENTS LOAD`: one run of the allocator benchmark, in a process of its own. It makes
 * the calls that a master makes: a demand, a pass, an offer turned into slots, a slot closed.
 */

import { allocate, isDue } from "../../src/allocator/allocate.ts";
import { setCount, setDemand } from "../../src/allocator/demands.ts";
import { gpusIn } from "../../src/allocator/gpus/devices.ts";
import { addSlot, release } from "../../src/allocator/grants.ts";
import { addNode, setUsable } from "../../src/allocator/nodes.ts";
import { configureRole } from "../../src/allocator/roles.ts";
import { ALLOCATOR_DEFAULTS } from "../../src/allocator/settings.ts";
import { createAllocator, type Grant } from "../../src/allocator/state.ts";
import type { Demand } from "../../src/protocol/demand.ts";
import { takeGpus, tightestGpus } from "../../src/protocol/gpu-room.ts";
import type { AgentInfo } from "../../src/protocol/messages.ts";
import type { Resources } from "../../src/protocol/resources.ts";
import { Random } from "../../src/simulator/random.ts";
import { drawKind, machine, meets, ROLES } from "./mix.ts";

/** Between two passes, so many tasks end and so much time goes by. */
const ENDS_PER_PASS = 100;
const PASS_MS = 50;
const WARM_UP_PLACEMENTS = 40_000;
const TIMED_PLACEMENTS = 120_000;
/** While the cluster fills, so many jobs arrive between two passes. */
const MAX_JOBS_PER_PASS = 500;

const [agents = NaN, load = NaN] = process.argv.slice(2).map(Number);
const random = new Random(1);
const state = createAllocator(ALLOCATOR_DEFAULTS);
const machines = Array.from({ length: agents }, (_, index) => machine(index));
const running: Grant[] = [];
/** Each job's tasks that have not started. */
const unplaced = new Map<string, number>();
/** What happened, to be checked once the clock has stopped. A null demand is a task's end. */
const history = {
  nodes: [] as string[],
  resources: [] as Resources[],
  demands: [] as (Demand | null)[],
};
let [nowMs, jobs, submitted, placed, wantedCpus] = [0, 0, 0, 0, 0];

function note(node: string, resources: Resources, demand: Demand | null): void {
  history.nodes.push(node);
  history.resources.push(resources);
  history.demands.push(demand);
}

/** Half of the jobs have one task, and the others up to twenty. True once enough is asked for. */
function submitJobs(): boolean {
  for (let left = MAX_JOBS_PER_PASS; left > 0; left--) {
    if (wantedCpus >= load * (state.total.cpus ?? 0)) return true;
    const role = `role-${random.int(1, ROLES)}`;
    const count = random.chance(0.5) ? 1 : random.int(2, 20);
    const demand = { id: `${++jobs}`, role, count, ...drawKind(random) };
    setDemand(state, role, demand, nowMs);
    unplaced.set(demand.id, count);
    submitted += count;
    wantedCpus += count * (demand.resources.cpus ?? 0);
  }
  return false;
}

function endTasks(): void {
  for (let left = ENDS_PER_PASS; left > 0 && running.length > 0; left--) {
    const at = random.int(0, running.length - 1);
    const grant = running[at] as Grant;
    running[at] = running.at(-1) as Grant;
    running.pop();
    release(state, grant, nowMs);
    wantedCpus -= grant.held.cpus ?? 0;
    note(grant.node.id, grant.held, null);
  }
}

function accept(offer: Grant, demand: Demand): void {
  const { id, role, resources, durationMs } = demand;
  const left = (unplaced.get(id) ?? 0) - offer.tasks;
  if (left < 0) throw new Error(`Job ${id} was offered more tasks than it has.`);
  if (left === 0) unplaced.delete(id);
  else unplaced.set(id, left);
  setCount(state, role, id, left);
  release(state, offer, nowMs);
  const free = resources.gpus ? gpusIn(offer.node, offer.devices) : undefined;
  for (let task = 0; task < offer.tasks; task++) {
    const gpus = free && tightestGpus(free, resources.gpus ?? 0);
    if (free && gpus) takeGpus(free, resources.gpus ?? 0, gpus);
    const slot = {
      key: `${++placed}`,
      framework: role,
      role,
      demand: id,
      onPreempt: "auto",
      graceMs: 0,
      resources,
      gpus,
      timeLimitMs: durationMs,
      ranMs: 0,
    } as const;
    running.push(addSlot(state, offer.node, slot, nowMs));
    note(offer.node.id, resources, demand);
  }
}

function pass(): void {
  nowMs += PASS_MS;
  for (const decision of isDue(state, nowMs) ? allocate(state, nowMs) : []) {
    if (decision.type !== "offer") throw new Error(`Nothing calls for a ${decision.type}.`);
    for (const offer of decision.grants) accept(offer, decision.queued.demand);
  }
}

function churn(placements: number): number {
  const before = placed;
  while (placed - before < placements) {
    endTasks();
    submitJobs();
    pass();
  }
  return placed - before;
}

/** Keeps books of its own, from the history alone. */
function verify(): void {
  const books = new Map(machines.map((info) => [info.name, { info, free: { ...info.resources } }]));
  history.nodes.forEach((node, at) => {
    const { info, free } = books.get(node) as { info: AgentInfo; free: Record<string, number> };
    const demand = history.demands[at];
    if (demand && !meets(info, demand)) throw new Error(`Job ${demand.id} may not run on ${node}.`);
    for (const [name, amount] of Object.entries(history.resources[at] ?? {})) {
      const left = (free[name] ?? 0) + (demand ? -amount : amount);
      if (left < 0) throw new Error(`${node} was lent more ${name} than it has.`);
      free[name] = left;
    }
  });
  if (placed !== submitted) throw new Error(`Only ${placed} of ${submitted} tasks were placed.`);
}

for (const info of machines) setUsable(state, addNode(state, info.name, info), true);
for (let role = 1; role <= ROLES; role++)
  configureRole(state, `role-${role}`, { weight: 1 + (role % 4) });
while (!submitJobs()) pass();
churn(WARM_UP_PLACEMENTS);

const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
const placements = churn(TIMED_PLACEMENTS);
const seconds = (performance.now() - startMs) / 1000;
const { user, system } = process.cpuUsage(startCpu);
const usedCpus = running.reduce((sum, { held }) => sum + (held.cpus ?? 0), 0);
const figures = {
  placementsPerSecond: placements / seconds,
  cpuMicrosEach: (user + system) / placements,
  usedPercent: (100 * usedCpus) / (state.total.cpus ?? 0),
  running: running.length,
  waiting: submitted - placed,
};

while (unplaced.size > 0 && (running.length > 0 || state.wakeAtMs < Infinity)) {
  endTasks();
  pass();
}
verify();
console.log(JSON.stringify(figures));
