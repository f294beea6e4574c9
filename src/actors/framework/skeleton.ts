/**
 * What all schedulers have in common: the step, failover, the journal, and leaving. A scheduler
 * adds its own fields to a `Skeleton`, and its own decisions as `Hooks`.
 */
import { type Address, EVERYONE, kindOf } from "../../protocol/address.ts";
import type { Answer, Request } from "../../protocol/requests.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { advance } from "../../statecharts/chart.ts";
import {
  type SchedulerAction,
  type SchedulerChartEvent,
  type SchedulerState,
  schedulerChart,
} from "../../statecharts/scheduler.ts";
import type { Actor, Input } from "../actor.ts";
import { dial, dialerWakeAtMs, post } from "../link/dialer.ts";
import type { LinkTiming } from "../settings.ts";
import { type Asker, log, reply, startTurn, type Turn } from "../turn.ts";
import {
  acknowledge,
  checkLink,
  createDriver,
  type Driver,
  type DriverEvent,
  flush,
  postOrders,
  type Registration,
  receive,
  resume,
  startOver,
} from "./driver.ts";

/** Requests held while the journal opens. Later ones are simply sent again by their askers. */
const MAX_HELD_REQUESTS = 1000;

export interface Skeleton {
  state: SchedulerState;
  readonly driver: Driver;
  hasJournal: boolean;
  /** Why the journal has no room, while it has none. */
  stall: string | null;
  readonly held: { readonly asker: Asker; readonly request: Request }[];
  /** Sent after the step's record is stored, and never if the term ends first. */
  readonly replies: { readonly asker: Asker; readonly answer: Answer<unknown> }[];
  /** Set this to leave at the end of the step. A teardown also ends the framework and its tasks. */
  leaving: "resign" | "teardown" | null;
  giveUpAtMs: number;
  /** What it exits with. */
  error: string | null;
}

/** A step calls `input`, `serve` and `event` for what has come, then `settle`, then `send`. */
interface Hooks<State> {
  readonly address: Address;
  /** What it listens on, besides its address and what goes to everyone. */
  readonly groups?: readonly Address[];
  readonly timing: LinkTiming;
  /** How long it waits for the master to confirm that it has left. By default it does not. */
  readonly leavePatienceMs?: number;
  readonly journal?: JournalHooks<State>;
  /** Its term begins, with the journal read. It must `track` all that earlier terms launched. */
  activate?(turn: Turn, state: State): void;
  /** Its term is over. Nothing that it has yet to store will be stored. */
  forget?(turn: Turn, state: State): void;
  /** Every event of the driver, after the skeleton has acted on it. */
  event(turn: Turn, state: State, event: DriverEvent): void;
  /** Called only between `activate` and `forget`. Answers go into `replies`. */
  serve?(turn: Turn, state: State, asker: Asker, request: Request): void;
  /** Sees each frame first, and says whether it has taken it. */
  intercept?(turn: Turn, state: State, input: Extract<Input, { type: "frame" }>): boolean;
  /** Any input that is not the skeleton's, such as a frame that is not from a master. */
  input?(turn: Turn, state: State, input: Input): void;
  /** Acts on the step's changes, in every step. Returns the record to store, if there is one. */
  settle?(turn: Turn, state: State): unknown;
  /** Sends what must not leave before that record is stored. */
  send?(turn: Turn, state: State): void;
  wakeAtMs?(state: State): number;
}

export interface JournalHooks<State> {
  /** Prepares to read. If this or `read` throws StorageUnreadable, the scheduler exits. */
  open(state: State, opened: Extract<Input, { type: "opened" }>): void;
  /**
   * Reads one slice, and says whether that was the last. Silent for a whole long journal, a
   * scheduler would lose its place to a standby.
   */
  read(state: State): boolean;
  /** The journal has no room for these records, and their askers are about to be refused. */
  undo(turn: Turn, state: State, unstored: readonly unknown[]): void;
  /** The answer to any request while the journal has no room to open. */
  refusal(problem: string): Answer<unknown>;
  snapshot(state: State): unknown;
}

export function createSkeleton(registration: Registration): Skeleton {
  return {
    state: schedulerChart.initial,
    driver: createDriver(registration),
    hasJournal: false,
    stall: null,
    held: [],
    replies: [],
    leaving: null,
    giveUpAtMs: Infinity,
    error: null,
  };
}

/** Exits at the end of the step, without a word to the master. */
export function exit(skeleton: Skeleton, error: string | null = null): void {
  skeleton.error ??= error;
  advance(schedulerChart, skeleton, { type: "exit" });
}

interface Step<State> {
  readonly turn: Turn;
  readonly state: State;
  readonly hooks: Hooks<State>;
}

export function schedulerActor<State extends Skeleton>(
  initial: State,
  hooks: Hooks<State>,
): Actor<State> {
  initial.hasJournal = hooks.journal !== undefined;
  return {
    address: hooks.address,
    state: initial,
    step(state, inputs, time) {
      const turn = startTurn(time, hooks.timing);
      if (state.state !== "stopped") runStep({ turn, state, hooks }, inputs);
      // In every later step too, as an exit that waits for a store is dropped with it.
      if (state.state === "stopped")
        turn.effects.push({ type: "exit", ...(state.error !== null && { error: state.error }) });
      return turn.effects;
    },
    wakeAtMs(state) {
      if (state.state === "stopped") return Infinity;
      if (state.state === "reading") return -Infinity;
      const linkAtMs = dialerWakeAtMs(state.driver.dialer, hooks.timing);
      return Math.min(linkAtMs, state.giveUpAtMs, hooks.wakeAtMs?.(state) ?? Infinity);
    },
    snapshot: (state) => hooks.journal?.snapshot(state) ?? null,
  };
}

/** The store comes before all that is sent, so a successor knows every promise that was made. */
function runStep<State extends Skeleton>(step: Step<State>, inputs: readonly Input[]): void {
  const { turn, state, hooks } = step;
  const handle = (event: DriverEvent): void => react(step, event);
  readSlice(step);
  for (const input of stallsFirst(inputs)) if (state.state !== "stopped") take(step, input, handle);
  checkLink(turn, state.driver, handle);
  const record = hooks.settle?.(turn, state);
  if (record !== undefined) turn.effects.push({ type: "store", record });
  const isStalled = state.stall !== null;
  if (state.leaving !== null) leave(step, state.leaving);
  flush(turn, state.driver);
  for (const { asker, answer } of state.replies.splice(0)) reply(turn, asker, answer, isStalled);
  hooks.send?.(turn, state);
}

/** A stall names what was unstored before this step, so nothing of this step may come before it. */
function stallsFirst(inputs: readonly Input[]): readonly Input[] {
  if (!inputs.some(({ type }) => type === "stalled")) return inputs;
  const isOfJournal = ({ type }: Input): boolean =>
    type === "stalled" || type === "unstalled" || type === "opened" || type === "fenced";
  return [...inputs.filter(isOfJournal), ...inputs.filter((input) => !isOfJournal(input))];
}

function take<State extends Skeleton>(
  step: Step<State>,
  input: Input,
  handle: (event: DriverEvent) => void,
): void {
  const { turn, state, hooks } = step;
  const { driver } = state;
  switch (input.type) {
    case "start":
      turn.effects.push({ type: "listen", groups: [...(hooks.groups ?? []), EVERYONE] });
      return dial(driver.dialer, turn.nowMs);
    case "stop":
      state.leaving ??= "resign";
      return;
    case "frame":
      if (hooks.intercept?.(turn, state, input)) return;
      if (input.frame.type === "request") return move(step, { type: "request" }, input);
      if (kindOf(input.from) !== "master") return hooks.input?.(turn, state, input);
      return receive(turn, driver, input.from, input.frame, handle);
    case "opened":
    case "fenced":
      return input.term === driver.term ? move(step, { type: input.type }, input) : undefined;
    case "stalled":
    case "unstalled":
      return move(step, { type: input.type }, input);
    default:
      return hooks.input?.(turn, state, input);
  }
}

function react<State extends Skeleton>(step: Step<State>, event: DriverEvent): void {
  const { type } = event;
  if (type === "promoted" || type === "connected" || type === "deposed") move(step, { type });
  step.hooks.event(step.turn, step.state, event);
}

/** With `opened`, the slice is the first. */
function readSlice<State extends Skeleton>(
  step: Step<State>,
  opened?: Extract<Input, { type: "opened" }>,
): void {
  const { turn, state, hooks } = step;
  if (state.state !== "reading") return;
  try {
    if (opened !== undefined) hooks.journal?.open(state, opened);
    if (hooks.journal?.read(state)) move(step, { type: "read" });
  } catch (error) {
    if (!(error instanceof StorageUnreadable)) throw error;
    turn.effects.push({ type: "close" });
    hooks.forget?.(turn, state);
    exit(state, error.message);
  }
}

function leave<State extends Skeleton>(step: Step<State>, type: "resign" | "teardown"): void {
  const { turn, state, hooks } = step;
  state.giveUpAtMs = Math.min(state.giveUpAtMs, turn.nowMs + (hooks.leavePatienceMs ?? 0));
  // The master hears nothing after the last word.
  postOrders(turn, state.driver);
  acknowledge(state.driver);
  move(step, { type });
  move(step, { type: "tick", nowMs: turn.nowMs, hasSession: state.driver.dialer.channel !== null });
}

function move<State extends Skeleton>(
  step: Step<State>,
  event: SchedulerChartEvent,
  cause?: Input,
): void {
  for (const action of advance(schedulerChart, step.state, event)) {
    perform(step, action);
    if (cause !== undefined) answer(step, action, cause);
  }
}

function perform<State extends Skeleton>(step: Step<State>, action: SchedulerAction): void {
  const { turn, state, hooks } = step;
  const { driver } = state;
  switch (action) {
    case "openJournal":
      return void turn.effects.push({ type: "open", term: driver.term as number });
    case "closeJournal":
      return void (state.hasJournal && turn.effects.push({ type: "close" }));
    case "activate":
      hooks.activate?.(turn, state);
      resume(driver);
      for (const { asker, request } of state.held.splice(0))
        hooks.serve?.(turn, state, asker, request);
      return;
    case "forget":
      state.held.length = 0;
      state.replies.length = 0;
      return hooks.forget?.(turn, state);
    case "registerAgain":
      log(turn, "warn", "another scheduler has taken over the journal");
      return startOver(driver, turn.nowMs + Math.min(turn.timing.resendMs, 1000));
    case "endStall":
      state.stall = null;
      return;
    case "sayResign":
      return post(driver.dialer, { type: "resign" });
    case "sayTeardown":
      return post(driver.dialer, { type: "teardown" });
    default:
  }
}

/** The actions that need the input which caused them. */
function answer<State extends Skeleton>(
  step: Step<State>,
  action: SchedulerAction,
  input: Input,
): void {
  const { turn, state, hooks } = step;
  if (input.type === "frame" && input.frame.type === "request") {
    const asker = { from: input.from, id: input.frame.id };
    const { request } = input.frame;
    if (action === "serve") hooks.serve?.(turn, state, asker, request);
    if (action === "hold" && state.held.length < MAX_HELD_REQUESTS)
      state.held.push({ asker, request });
    if (action === "refuse" && hooks.journal)
      state.replies.push({ asker, answer: hooks.journal.refusal(state.stall as string) });
  } else if (input.type === "opened" && action === "startReading") {
    readSlice(step, input);
  } else if (input.type === "stalled" && action === "reportStall") {
    log(turn, "error", "the journal has no room", { problem: input.problem });
    state.stall = input.problem;
    state.replies.length = 0;
  } else if (input.type === "stalled" && action === "undoUnstored") {
    hooks.journal?.undo(turn, state, input.unstored);
  }
}
