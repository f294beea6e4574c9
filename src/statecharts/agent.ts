/** An agent, as the master sees it. */
import { type ActionOf, defineChart, type StateOf, type Timed } from "./chart.ts";

export interface AgentContext {
  /** When its silence makes it unreachable, and when lost. */
  silentAtMs: number;
  lostAtMs: number;
  /** An operator has asked for a drain, which holds through all else until `resume`. */
  isDrained: boolean;
  /** When a drain that was planned begins. */
  drainAtMs: number;
  /** It has joined with a token that is on hold. */
  isOnHold: boolean;
  evictAtMs: number;
}

export type AgentEvent = Timed<
  | "register"
  | "heard"
  | "tick"
  | "drain"
  | "resume"
  | "hold"
  | "release"
  | "emptied"
  | "stop"
  | "remove"
>;

const silence = { guard: "isSilent", target: "unreachable" } as const;
const plannedDrain = { guard: "isDrainDue", target: "draining", actions: "beginDrain" } as const;
const comeBack = [
  { guard: "isDrained", target: "draining", actions: "tellRegistered", reenter: true },
  { guard: "isOnHold", target: "onHold", actions: "tellRegistered", reenter: true },
  { target: "active", actions: "tellRegistered", reenter: true },
] as const;
const resume = [{ guard: "isOnHold", target: "onHold" }, { target: "active" }] as const;

export const agentChart = defineChart({
  id: "agent",
  types: { context: {} as AgentContext, events: {} as AgentEvent },
  guards: {
    isSilent: ({ context, event }) => event.nowMs >= context.silentAtMs,
    isOverdue: ({ context, event }) => event.nowMs >= context.lostAtMs,
    isDrained: ({ context }) => context.isDrained,
    isDrainDue: ({ context, event }) => event.nowMs >= context.drainAtMs,
    isOnHold: ({ context }) => context.isOnHold,
    isPastDeadline: ({ context, event }) => event.nowMs >= context.evictAtMs,
  },
  actions: [
    "lend",
    "withhold",
    "beginDrain",
    "migrate",
    "evict",
    "tellUnreachable",
    "tellRegistered",
    "declareLost",
    "forget",
  ],
  initial: "expected",
  states: {
    // In the registry, and not yet registered with this leader.
    expected: { on: { register: comeBack, tick: silence, remove: "removed" } },
    active: {
      entry: "lend",
      exit: "withhold",
      on: {
        register: comeBack,
        tick: [silence, plannedDrain],
        drain: "draining",
        hold: "onHold",
        stop: "stopping",
        remove: "removed",
      },
    },
    // What runs there goes on.
    onHold: {
      on: {
        register: comeBack,
        tick: [silence, plannedDrain],
        drain: "draining",
        release: "active",
        stop: "stopping",
        remove: "removed",
      },
    },
    draining: {
      entry: "migrate",
      on: {
        register: comeBack,
        tick: [silence, { guard: "isPastDeadline", actions: "evict" }],
        emptied: "drained",
        resume,
        stop: "stopping",
        remove: "removed",
      },
    },
    drained: {
      on: {
        register: comeBack,
        tick: silence,
        resume,
        stop: "stopping",
        remove: "removed",
      },
    },
    stopping: { on: { register: comeBack, tick: silence, remove: "removed" } },
    unreachable: {
      entry: "tellUnreachable",
      on: {
        register: comeBack,
        heard: comeBack,
        tick: { guard: "isOverdue", target: "lost" },
        remove: "removed",
      },
    },
    lost: { entry: "declareLost", on: { register: comeBack, remove: "removed" } },
    removed: { type: "final", entry: "forget" },
  },
});

export type AgentState = StateOf<typeof agentChart>;
export type AgentAction = ActionOf<typeof agentChart>;
