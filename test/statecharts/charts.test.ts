import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { createMachine, transition } from "xstate";
import { advance, compile } from "../../src/statecharts/chart.ts";
import { findCharts } from "./charts.ts";
import { drawPage, PAGE } from "./diagrams.ts";

/** Every way that the chart's guards can come out, each as guards that do so. */
function guardOutcomes({ machine }) {
  const names = Object.keys(machine.implementations.guards);
  return Array.from({ length: 2 ** names.length }, (_, bits) =>
    Object.fromEntries(names.map((name, at) => [name, () => (bits & (1 << at)) !== 0])),
  );
}

/** What XState and the table each do, for every state, event and outcome of the guards. */
function* allSteps(chart) {
  for (const guards of guardOutcomes(chart)) {
    const machine = chart.machine.provide({ guards });
    const table = compile(machine);
    const passing = Object.keys(guards).filter((name) => guards[name]());
    for (const from of Object.keys(machine.root.states)) {
      const snapshot = machine.resolveState({ value: from, context: {} });
      for (const type of [...machine.events, "unheard-of"]) {
        const event = { type, nowMs: 0 };
        // XState sends no event to a machine that is done.
        const [next, actions] =
          snapshot.status === "done" ? [snapshot, []] : transition(machine, snapshot, event);
        const subject = { state: from };
        const ownActions = advance(table, subject, event);
        yield {
          from,
          label: `${from} on ${type}, with [${passing}]`,
          xstate: { to: next.value, actions: actions.map((action) => action.type) },
          table: { to: subject.state, actions: ownActions },
        };
      }
    }
  }
}

function disagreements(chart) {
  return [...allSteps(chart)]
    .filter(({ xstate, table }) => JSON.stringify(xstate) !== JSON.stringify(table))
    .map(({ label }) => label);
}

function movesOf(chart) {
  return [...allSteps(chart)].map(({ from, table }) => [from, table.to]);
}

function unreachable(chart) {
  const moves = movesOf(chart);
  const reached = new Set([chart.initial]);
  for (const state of reached) for (const [from, to] of moves) if (from === state) reached.add(to);
  return Object.keys(chart.table).filter((state) => !reached.has(state));
}

function stuck(chart) {
  const moves = movesOf(chart);
  return Object.values(chart.machine.root.states)
    .filter(({ type, key }) => type !== "final" && !moves.some(([a, b]) => a === key && b !== key))
    .map(({ key }) => key);
}

describe.each((await findCharts()).map((chart) => [chart.machine.id, chart]))("%s", (_, chart) => {
  test("its table agrees with XState, in target and in the order of actions", () => {
    for (const { label, xstate, table } of allSteps(chart)) expect(table, label).toEqual(xstate);
  });

  test("the table that actors step is that one, with the chart's own guards", () => {
    expect(chart.table).toEqual(compile(chart.machine).table);
    const arcs = Object.values(chart.table).flatMap((events) => Object.values(events).flat());
    for (const { guard, guardName } of arcs)
      expect(typeof guard).toBe(guardName === undefined ? "undefined" : "function");
  });

  test("every state can be reached", () => expect(unreachable(chart)).toEqual([]));

  test("every state is final or has a way out", () => expect(stuck(chart)).toEqual([]));
});

describe("these checks catch", () => {
  const chartOf = (states) => compile(createMachine({ initial: "a", states }));
  const end = { type: "final" };

  test("a state that nothing leads to", () => {
    const chart = chartOf({ a: { on: { go: "end" } }, island: { on: { go: "end" } }, end });
    expect(unreachable(chart)).toEqual(["island"]);
  });

  test("a state that only leads to itself", () => {
    const chart = chartOf({
      a: { on: { go: "trap", stop: "end" } },
      trap: { on: { go: "trap" } },
      end,
    });
    expect(stuck(chart)).toEqual(["trap"]);
  });

  test("a feature of XState that the table does not have", () => {
    const chart = chartOf({ a: { on: { go: "b" } }, b: { always: "end" }, end });
    expect(disagreements(chart)).toContain("a on go, with []");
  });
});

test("docs/lifecycles.md is what `npm run diagrams` writes", async () => {
  expect(readFileSync(PAGE, "utf8")).toBe(await drawPage());
});
