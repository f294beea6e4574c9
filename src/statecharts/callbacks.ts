/**
 * What the callbacks of a library scheduler hear of its failover. With no journal, each new term
 * first asks the agents for its tasks. All events wait while it is `listing` them.
 */
import { defineChart, type StateOf } from "./chart.ts";

/** `answered`: the master has said something. `listed`: every agent has, or the time is up. */
export interface CallbacksEvent {
  readonly type: "answered" | "promoted" | "listed" | "deposed" | "connected" | "disconnected";
}

export const callbacksChart = defineChart({
  id: "callbacks",
  types: {} as { events: CallbacksEvent },
  actions: [
    "tellStandby",
    "tellRegistered",
    "tellDisconnected",
    "tellReconnected",
    "tellReplaced",
    "dropEvents",
  ],
  initial: "registering",
  states: {
    registering: {
      on: { answered: { target: "standby", actions: "tellStandby" }, promoted: "listing" },
    },
    standby: { on: { promoted: "listing" } },
    listing: {
      on: {
        listed: { target: "registered", actions: "tellRegistered" },
        deposed: { target: "standby", actions: "dropEvents" },
      },
    },
    registered: {
      on: {
        disconnected: { actions: "tellDisconnected" },
        connected: { actions: "tellReconnected" },
        deposed: { target: "standby", actions: "tellReplaced" },
      },
    },
  },
});

export type CallbacksState = StateOf<typeof callbacksChart>;
