/** A library scheduler's links to its custom executors, which never beat. */
import type { Actor } from "../../../src/actors/actor.ts";
import {
  createDialer,
  dial,
  dialerWakeAtMs,
  flushDialer,
  hear,
  post,
} from "../../../src/actors/link/dialer.ts";
import { startTurn } from "../../../src/actors/turn.ts";
import { setDemand } from "../../../src/frameworks/library/demands.ts";
import { wireIdOf } from "../../../src/frameworks/library/ids.ts";
import { createScheduler } from "../../../src/frameworks/library/scheduler.ts";
import { killTask, launch } from "../../../src/frameworks/library/tasks.ts";
import { packUnchecked } from "../../../src/frameworks/library/values.ts";
import { address, workerAddress, workersOf } from "../../../src/protocol/address.ts";
import { fromQuantities } from "../../../src/protocol/resources.ts";
import { tampered } from "../broken.ts";
import { beat, cutOff, reconnect, restart, ring } from "../events.ts";
import { ENDLESS } from "../host.ts";
import { FAR_MS, LINK, type Scenario, upTo } from "../scenario.ts";

const ID = "u/mine";
const EXECUTOR = { id: "helper", isExecutor: true, on: null };
const resources = fromQuantities({ cpus: 1 });

/** It calls once it is called for, and again whenever another epoch is announced. */
function worker(): Actor<unknown> {
  return {
    address: workerAddress("agent-1", ID, wireIdOf(EXECUTOR)),
    state: { dialer: createDialer(address("framework", ID)) },
    step({ dialer }, inputs, time) {
      const turn = startTurn(time, LINK);
      for (const input of inputs) {
        if (input.type === "start") turn.effects.push({ type: "listen", groups: [workersOf(ID)] });
        if (input.type !== "frame") continue;
        if (dialer.state === "hungUp") dial(dialer, time.nowMs);
        if (hear(turn, dialer, input.from, input.frame) === "connected")
          post(dialer, packUnchecked(["hello", "agent-1", []]));
      }
      flushDialer(turn, dialer);
      return turn.effects;
    },
    wakeAtMs: ({ dialer }) => dialerWakeAtMs(dialer, LINK),
    snapshot: () => null,
  };
}

/** Handed `launch`, it starts the executor. Handed `end`, it kills it once it has heard from it. */
function scheduler(name: string, instance: string): Actor<unknown> {
  const program = { user: "u", command: [ENDLESS], env: {}, graceMs: 0, onPreempt: "requeue" };
  const actor = createScheduler({
    ...{ id: ID, instance, name, failoverTimeoutMs: 100 * FAR_MS, polls: false, timing: LINK },
    notify(events, state) {
      for (const [{ id: offer }] of events.flatMap(({ offers }) => (offers ? [offers] : [])))
        launch(state, [offer], [{ ...EXECUTOR, data: null, offer, resources, program, spec: {} }]);
      if (state.isEnding && state.workers.get(EXECUTOR.id)?.channel) killTask(state, EXECUTOR.id);
    },
  });
  return tampered(actor, {
    input(input, state) {
      if (input.type === "launch") setDemand(state, { id: "one", role: "u", resources, count: 1 });
      state.isEnding ||= input.type === "end";
      return input;
    },
  });
}

const TAKE_OVER = [restart("mine"), ring("master-1")];

/** Its terms count from 1 again, so its successor's is the one that it had before. */
export const workerAfterRemoval: Scenario = {
  name: "a custom executor of a framework that was once removed",
  schedulers: 0,
  settings: { frameworkSilenceMs: 1000 },
  frameworks: { mine: scheduler, worker },
  requests: [
    ...TAKE_OVER,
    cutOff("mine"),
    { type: "removeFramework", id: ID },
    reconnect("mine"),
    beat("mine"),
    { type: "hand", to: "mine", input: { type: "launch" } },
    ...TAKE_OVER,
    { type: "hand", to: "mine", input: { type: "end" } },
  ],
  bystanders: ["master-1", "worker"],
  shows: ["started", "SIGTERM"],
  bounds: upTo(0),
  deepBounds: upTo(0),
};
