/**
 * A live XState actor is too large to have one for each task, and cannot be cloned. So each chart
 * is compiled to a table, which steps plain objects. A test holds it to XState's own `transition`.
 */
import { type AnyStateMachine, createMachine } from "xstate";

/** Every event says when it happened, as deadlines sit in the context. */
export type Timed<Type extends string> = { readonly type: Type; readonly nowMs: number };

interface Arc<Context, State, Event, Action> {
  readonly guard: ((facts: { context: Context; event: Event }) => boolean) | undefined;
  readonly guardName: string | undefined;
  readonly target: State;
  /** Exit, transition and entry actions, in XState's order. */
  readonly actions: readonly Action[];
}

export interface Chart<Context, State extends string, Event, Action> {
  readonly machine: AnyStateMachine;
  readonly initial: State;
  readonly table: Record<State, Record<string, readonly Arc<Context, State, Event, Action>[]>>;
}

export type StateOf<Of> = Of extends { initial: infer State } ? State : never;
export type ActionOf<Of> =
  Of extends Chart<infer _C, infer _S, infer _E, infer Name> ? Name : never;

type Some<Item> = Item | readonly Item[];

/** A target alone, or in full. Of several, the first whose guard passes is taken. */
type Transitions<Type extends string, Guard, Action> = {
  readonly [Key in Type]?: Some<
    string | { guard?: Guard; target?: string; actions?: Some<Action>; reenter?: true }
  >;
};

/** A flat XState machine. Actions are only names here, which its owner turns into effects. */
export function defineChart<
  Event extends { readonly type: string },
  State extends string,
  Context = object,
  Guard extends string = never,
  const Action extends string = never,
>(definition: {
  id: string;
  types: { context?: Context; events: Event };
  guards?: Record<Guard, (facts: NoInfer<{ context: Context; event: Event }>) => boolean>;
  actions?: readonly Action[];
  initial: NoInfer<State>;
  on?: NoInfer<Transitions<Event["type"], Guard, Action>>;
  states: Record<State, NoInfer<StateNode<Event["type"], Guard, Action>>>;
}): Chart<Context, State, Event, Action> {
  const { types: _, actions: _names, guards = {}, ...config } = definition;
  return compile(createMachine(config as never, { guards })) as never;
}

interface StateNode<Type extends string, Guard, Action> {
  type?: "final";
  entry?: Some<Action>;
  exit?: Some<Action>;
  on?: Transitions<Type, Guard, Action>;
}

/** For flat charts whose guards and actions are named. */
export function compile(machine: AnyStateMachine) {
  const table: Record<string, Record<string, unknown[]>> = {};
  for (const [state, node] of Object.entries(machine.root.states)) {
    const arcs: Record<string, unknown[]> = {};
    // A state's own transitions go before those of the whole chart.
    const owners = node.type === "final" ? [] : [node, machine.root];
    for (const [event, transitions] of owners.flatMap((owner) => [...owner.transitions])) {
      arcs[event] ??= [];
      for (const { guard, target: [target] = [], actions, reenter, source } of transitions) {
        const moves = target !== undefined && (target !== source || reenter);
        arcs[event].push({
          guard: guard === undefined ? undefined : machine.implementations.guards[guard as string],
          guardName: guard,
          target: target?.key ?? state,
          actions: moves ? [...node.exit, ...actions, ...target.entry] : actions,
        });
      }
    }
    table[state] = arcs;
  }
  return { machine, initial: machine.config.initial, table };
}

const NO_ACTIONS: readonly never[] = [];

/** Moves `subject` on, and returns the actions that its owner must perform, in order. */
export function advance<Context, State extends string, Event extends { type: string }, Action>(
  chart: Chart<Context, State, Event, Action>,
  subject: NoInfer<Context & { state: State }>,
  event: NoInfer<Event>,
): readonly Action[] {
  const arcs = chart.table[subject.state][event.type];
  if (arcs === undefined) return NO_ACTIONS;
  for (const arc of arcs) {
    if (arc.guard !== undefined && !arc.guard({ context: subject, event })) continue;
    (subject as { state: State }).state = arc.target;
    return arc.actions;
  }
  return NO_ACTIONS;
}
