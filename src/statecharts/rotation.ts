/**
 * The replacement of a key, as each master stores it. The first master moves on once all are in
 * its state, and the others follow. So no two are more than one state apart, and what is used in
 * one state is trusted in those beside it.
 */
import { advance, defineChart, type StateOf } from "./chart.ts";

export const KEY_KINDS = ["ca", "bus"] as const;
export type KeyKind = (typeof KEY_KINDS)[number];

export const rotationChart = defineChart({
  id: "rotation",
  types: {} as { events: { readonly type: "allMastersAgree" } },
  actions: ["makeKey", "forgetOldKey"],
  initial: "steady",
  states: {
    steady: { on: { allMastersAgree: "trusting" } },
    // Both keys are accepted, and the old one signs.
    trusting: { entry: "makeKey", on: { allMastersAgree: "switching" } },
    // Both keys are accepted, and the new one signs.
    switching: { on: { allMastersAgree: "retiring" } },
    retiring: { entry: "forgetOldKey", on: { allMastersAgree: "steady" } },
  },
});

export type RotationState = StateOf<typeof rotationChart>;

export const ROTATION_STATES = ["trusting", "switching", "retiring", "steady"] as const;

export interface Position {
  /** How many rotations have begun. */
  readonly generation: number;
  readonly state: RotationState;
}

export interface Rotation<Key> extends Position {
  readonly newest: Key;
  /** While it is still trusted. */
  readonly previous?: Key | undefined;
}

/** Rises by one with each move. */
export function stepOf({ generation, state }: Position): number {
  return (generation - 1) * ROTATION_STATES.length + ROTATION_STATES.indexOf(state) + 1;
}

export function trustedKeys<Key>({ newest, previous }: Rotation<Key>): Key[] {
  return previous === undefined ? [newest] : [newest, previous];
}

export function keyInUse<Key>({ state, newest, previous }: Rotation<Key>): Key {
  return state === "trusting" ? (previous ?? newest) : newest;
}

/** Undefined unless it is at the step `from`. `fresh` is taken only if this begins a rotation. */
export function movedOn<Key>(
  rotation: Rotation<Key>,
  from: number,
  fresh: Key,
): Rotation<Key> | undefined {
  if (stepOf(rotation) !== from) return undefined;
  const next = { ...rotation };
  for (const action of advance(rotationChart, next, { type: "allMastersAgree" })) {
    if (action === "forgetOldKey") next.previous = undefined;
    else
      Object.assign(next, {
        generation: next.generation + 1,
        newest: fresh,
        previous: next.newest,
      });
  }
  return next;
}

/**
 * The state from which agents are given a generation, and which waits until they have it. They
 * need the bus's key before the old one is refused. They may forget the old authority only once no
 * master shows a certificate of it.
 */
const HANDED_OUT_IN = { bus: "switching", ca: "retiring" } as const;

export function generationHandedOut(kind: KeyKind, position: Position): number {
  const first = stepOf({ ...position, state: HANDED_OUT_IN[kind] });
  return position.generation - (stepOf(position) < first ? 1 : 0);
}

export interface MasterReport extends Position {
  /** Its files and its NATS server have caught up with that state. */
  readonly isApplied: boolean;
}

export type Move =
  | { readonly type: "done" | "wait" }
  /** That master is to move on if it is at the step `from`, and then to tell the others. */
  | { readonly type: "moveOn"; readonly master: number; readonly from: number }
  /** The same, once no process on the bus lacks the new key. */
  | { readonly type: "handOut"; readonly master: number; readonly from: number };

/** What brings the rotation `goal` nearer its end. A master that did not answer has no report. */
export function nextMove(
  kind: KeyKind,
  goal: number,
  reports: readonly (MasterReport | undefined)[],
): Move {
  const [first] = reports;
  if (first === undefined || reports.includes(undefined)) return { type: "wait" };
  const steps = reports.map((report) => stepOf(report as MasterReport));
  const [least, most] = [Math.min(...steps), Math.max(...steps)];
  if (least >= stepOf({ generation: goal, state: "steady" })) return { type: "done" };
  if (least < most) return { type: "moveOn", master: steps.indexOf(most), from: most - 1 };
  if (!reports.every((report) => report?.isApplied)) return { type: "wait" };
  return {
    type: first.state === HANDED_OUT_IN[kind] ? "handOut" : "moveOn",
    master: 0,
    from: most,
  };
}

/** Whether a master takes what another tells it. A late copy must not take it back. */
export function isNews(own: Position, told: Position): boolean {
  return stepOf(told) > stepOf(own);
}
