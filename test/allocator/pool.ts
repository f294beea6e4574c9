import { allocate } from "../../src/allocator/allocate.ts";
import { findDemand, setCount, setDemand } from "../../src/allocator/demands.ts";
import { gpusIn } from "../../src/allocator/gpus/devices.ts";
import { addSlot, release } from "../../src/allocator/grants.ts";
import { addNode, setUsable } from "../../src/allocator/nodes.ts";
import { configureRole } from "../../src/allocator/roles.ts";
import { ALLOCATOR_DEFAULTS } from "../../src/allocator/settings.ts";
import { createAllocator } from "../../src/allocator/state.ts";
import { takeGpus, tightestGpus } from "../../src/protocol/gpu-room.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";

/** The allocator alone, with frameworks that accept all they are offered unless told to keep it. */
export class Pool {
  state;
  nowMs = 0;
  slots = [];
  #made = 0;
  #passes = 0;
  #demands = new Map();

  constructor(settings = {}) {
    this.state = createAllocator({ ...ALLOCATOR_DEFAULTS, ...settings });
  }

  agent(resources, attributes = {}, gpus = undefined, lanes = []) {
    const name = `agent-${this.state.nodes.size + 1}`;
    const info = { name, resources: fromQuantities(resources), attributes, gpus, lanes };
    const node = addNode(this.state, name, info);
    setUsable(this.state, node, true);
    return node;
  }

  role(name, { weight = 1, guarantee, limit, reclaimAfterMs }) {
    configureRole(this.state, name, {
      weight,
      reclaimAfterMs,
      guarantee: guarantee && fromQuantities(guarantee),
      limit: limit && fromQuantities(limit),
    });
  }

  demand(role, resources, { framework = role, count = 1_000_000, id, ...rest } = {}) {
    id ??= `d${++this.#made}`;
    const demand = { id, role, resources: fromQuantities(resources), count };
    this.#demands.set(demand.id, { ...demand, ...rest });
    setDemand(this.state, framework, { ...demand, ...rest }, this.nowMs);
    return findDemand(this.state, framework, demand.id);
  }

  /** The offers of one pass, left outstanding. */
  offers() {
    this.#passes += 1;
    return allocate(this.state, this.nowMs).flatMap((decision) => decision.grants ?? []);
  }

  /** Passes until nothing changes, turning each offer into slots. */
  settle() {
    do this.accept();
    while (this.state.isDirty);
  }

  /** One pass, whose offers become slots. */
  accept() {
    for (const offer of this.offers()) this.#accept(offer);
  }

  #accept(offer) {
    const { demand, share } = offer.queued;
    const { count } = findDemand(this.state, share.framework, demand.id);
    setCount(this.state, share.framework, demand.id, count - offer.tasks);
    release(this.state, offer, this.nowMs);
    const free = gpusIn(offer.node, offer.devices);
    for (let task = 0; task < offer.tasks; task++) {
      const gpus = tightestGpus(free, demand.resources.gpus ?? 0);
      takeGpus(free, demand.resources.gpus ?? 0, gpus);
      const slot = {
        key: `s${++this.#made}`,
        framework: share.framework,
        role: demand.role,
        demand: demand.id,
        interactive: demand.interactive,
        gang: demand.gang ? `${demand.id} ${this.#passes}` : undefined,
        onPreempt: "requeue",
        graceMs: 0,
        resources: demand.resources,
        gpus,
        timeLimitMs: demand.durationMs,
        ranMs: 0,
      };
      this.slots.push(addSlot(this.state, offer.node, slot, this.nowMs));
    }
  }

  end(grant) {
    this.slots = this.slots.filter((other) => other !== grant);
    release(this.state, grant, this.nowMs);
  }

  requeue(grant) {
    const { framework, demand: id } = grant.slot;
    const demand = this.#demands.get(id);
    const count = (findDemand(this.state, framework, id)?.count ?? 0) + 1;
    this.end(grant);
    setDemand(this.state, framework, { ...demand, count }, this.nowMs);
  }

  running(role) {
    return this.slots.filter(({ slot }) => slot.role === role).length;
  }
}
