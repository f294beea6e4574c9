/**
 * A scheduler's standing with the master, as its driver knows it. The master gives one scheduler of
 * a framework a term. The driver gives no orders until that scheduler has recovered what earlier
 * terms launched, and it states everything again on each new session.
 */
import { defineChart, type StateOf } from "./chart.ts";

export interface DriverChartEvent {
  readonly type: "newTerm" | "sameTerm" | "standBy" | "disconnect" | "resume" | "startOver";
}

const IN_A_TERM = {
  newTerm: {
    target: "recovering",
    actions: ["forgetTerm", "tellDeposed", "takeTerm", "tellPromoted", "tellConnected"],
  },
  standBy: { target: "standby", actions: ["forgetTerm", "tellDeposed"] },
  startOver: { target: "standby", actions: "forgetTerm" },
} as const;
const RECOVERING = {
  ...IN_A_TERM,
  sameTerm: { target: "recovering", actions: ["takeTerm", "tellConnected"] },
} as const;
const RECOVERED = {
  ...IN_A_TERM,
  sameTerm: { target: "active", actions: ["takeTerm", "restate", "tellConnected"] },
} as const;

export const driverChart = defineChart({
  id: "driver",
  types: {} as { events: DriverChartEvent },
  actions: [
    "forgetTerm",
    "takeTerm",
    "restate",
    "tellPromoted",
    "tellDeposed",
    "tellConnected",
    "tellDisconnected",
  ],
  initial: "standby",
  states: {
    standby: {
      on: {
        newTerm: { target: "recovering", actions: ["takeTerm", "tellPromoted", "tellConnected"] },
      },
    },
    recovering: {
      on: {
        ...RECOVERING,
        resume: { target: "active", actions: "restate" },
        disconnect: { target: "recoveringOffline", actions: "tellDisconnected" },
      },
    },
    recoveringOffline: { on: { ...RECOVERING, resume: "disconnected" } },
    active: {
      on: { ...RECOVERED, disconnect: { target: "disconnected", actions: "tellDisconnected" } },
    },
    disconnected: { on: RECOVERED },
  },
});

export type DriverState = StateOf<typeof driverChart>;
