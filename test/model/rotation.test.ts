/**
 * A rotation has no actors, so it has a small search of its own, over the chart and the rules that
 * the masters use. Whoever drives it may be cut off at any point, and its answers may be of any
 * age. An order, or any state that a master ever stored, may arrive late, twice or never.
 */
import { describe, expect, test } from "vitest";
import * as real from "../../src/statecharts/rotation.ts";

type Rules = typeof real;
/** A key is a number, and each that is made is higher. */
type Rotation = real.Rotation<number>;

interface World {
  /** What each has stored, and what its files and NATS go by, which a crash leaves behind. */
  masters: { stored: Rotation; applied: Rotation }[];
  /** All that was ever stored. */
  history: Rotation[];
  /** The answers of this round so far. */
  reports: real.MasterReport[];
  orders: { master: number; from: number }[];
  agent: { keys: number[]; generation: number };
}

const MASTERS = 3;
const GOAL = 2;
const FIRST: Rotation = { generation: 0, state: "steady", newest: 0 };

function* movesOf(rules: Rules, kind: real.KeyKind, world: World): Generator<World> {
  const { masters, history, reports, orders, agent } = world;
  const store = (at: number, stored: Rotation | undefined): World[] => {
    if (!stored || !rules.isNews(masters[at].stored, stored)) return [];
    const next = masters.with(at, { ...masters[at], stored });
    return [
      {
        ...world,
        masters: next,
        history: history.includes(stored) ? history : [...history, stored],
        // A master never returns to a step that it has left.
        orders: orders.filter(({ master, from }) => from >= real.stepOf(next[master].stored)),
      },
    ];
  };
  for (const [at, { stored }] of masters.entries()) {
    yield { ...world, masters: masters.with(at, { stored, applied: stored }) };
    for (const told of history) yield* store(at, told);
    const keys = kind === "bus" ? [rules.keyInUse(stored)] : rules.trustedKeys(stored);
    yield { ...world, agent: { keys, generation: rules.generationHandedOut(kind, stored) } };
  }
  const fresh = Math.max(...history.map(({ newest }) => newest)) + 1;
  for (const { master, from } of orders)
    yield* store(master, rules.movedOn(masters[master].stored, from, fresh));
  yield { ...world, reports: [] };
  if (reports.length < MASTERS) {
    const { stored, applied } = masters[reports.length];
    const isApplied = stored.state === "steady" || real.stepOf(applied) === real.stepOf(stored);
    const report = { generation: stored.generation, state: stored.state, isApplied };
    yield { ...world, reports: [...reports, report] };
    return;
  }
  const move = rules.nextMove(kind, GOAL, reports);
  if (!("master" in move) || move.from < real.stepOf(masters[move.master].stored)) return;
  if (move.type === "handOut" && agent.generation < reports[0].generation) return;
  const others = orders.filter(({ master, from }) => master !== move.master || from !== move.from);
  yield { ...world, reports: [], orders: [...others, { master: move.master, from: move.from }] };
}

const isDone = (rules: Rules, kind: real.KeyKind, { reports }: World): boolean =>
  reports.length === MASTERS && rules.nextMove(kind, GOAL, reports).type === "done";

function brokenIn(rules: Rules, kind: real.KeyKind, world: World): string | undefined {
  const all = world.masters.flatMap(({ stored, applied }) => [stored, applied]);
  const used = all.map(rules.keyInUse);
  const { keys } = world.agent;
  const isTrusted = (key: number) => all.every((one) => rules.trustedKeys(one).includes(key));
  if (world.history.some(({ generation, newest }) => generation !== newest))
    return "a rotation has two new keys";
  if (!used.every(isTrusted)) return "a master refuses another";
  // An authority vouches for those that follow it.
  const isOn = kind === "bus" ? isTrusted(keys[0]) : Math.min(...keys) <= Math.min(...used);
  if (!isOn) return "the agent is cut off";
  const held = [...keys, ...all.flatMap(rules.trustedKeys)];
  if (isDone(rules, kind, world) && held.some((key) => key < GOAL)) return "an old key is trusted";
  return undefined;
}

function search(rules: Rules, kind: real.KeyKind): string {
  const masters = Array.from({ length: MASTERS }, () => ({ stored: FIRST, applied: FIRST }));
  const agent = { keys: [0], generation: 0 };
  const worlds: World[] = [{ masters, history: [FIRST], reports: [], orders: [], agent }];
  const keyOf = ({ masters, history, reports, orders, agent }: World): string =>
    [
      masters.map(({ stored, applied }) => [history.indexOf(stored), history.indexOf(applied)]),
      history.length,
      reports.map((report) => [real.stepOf(report), report.isApplied]),
      orders.map(({ master, from }) => [master, from]),
      [agent.keys, agent.generation],
    ].join(" ");
  const numbers = new Map([[keyOf(worlds[0]), 0]]);
  const sources: number[][] = [[]];
  const canFinish = new Set<number>();
  for (const [at, world] of worlds.entries()) {
    const broken = brokenIn(rules, kind, world);
    if (broken) return broken;
    if (isDone(rules, kind, world)) canFinish.add(at);
    for (const next of movesOf(rules, kind, world)) {
      const key = keyOf(next);
      if (!numbers.has(key)) {
        numbers.set(key, worlds.push(next) - 1);
        sources.push([]);
      }
      sources[numbers.get(key)].push(at);
    }
  }
  for (const at of canFinish) for (const source of sources[at]) canFinish.add(source);
  return canFinish.size === worlds.length ? "holds" : "it cannot be finished";
}

test.each(real.KEY_KINDS)(
  "two rotations of %s hold in every state, and can be finished",
  (kind) => {
    expect(search(real, kind)).toBe("holds");
  },
);

/** `change` is given the real move. */
function moving(change: (move: real.Move, reports: real.MasterReport[]) => real.Move) {
  return { nextMove: (kind, goal, reports) => change(real.nextMove(kind, goal, reports), reports) };
}

const moveOn = (reports, master = 0): real.Move => ({
  type: "moveOn",
  master,
  from: real.stepOf(reports[master]),
});

describe("the search catches", () => {
  test.each<[string, real.KeyKind, Partial<Rules>, string]>([
    [
      "a master that takes a late copy",
      "bus",
      { isNews: () => true },
      "a rotation has two new keys",
    ],
    [
      "not waiting for NATS",
      "bus",
      moving((move, reports) => (move.type === "wait" ? moveOn(reports) : move)),
      "a master refuses another",
    ],
    [
      "signing with the new key at once",
      "ca",
      { keyInUse: ({ newest }) => newest },
      "a master refuses another",
    ],
    ...real.KEY_KINDS.map((kind): [string, real.KeyKind, Partial<Rules>, string] => [
      `not waiting for agents to take ${kind}`,
      kind,
      moving((move, reports) => (move.type === "handOut" ? moveOn(reports) : move)),
      kind === "bus" ? "the agent is cut off" : "an old key is trusted",
    ]),
    [
      "never leaving the last state",
      "bus",
      moving((move, [{ state }]) => (state === "retiring" ? { type: "wait" } : move)),
      "it cannot be finished",
    ],
  ])("%s", (_, kind, change, problem) => {
    expect(search({ ...real, ...change }, kind)).toBe(problem);
  });
});
