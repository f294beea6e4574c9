import type { Actor, Effect, Input, Time } from "../../src/actors/actor.ts";
import { type Address, address } from "../../src/protocol/address.ts";
import type { Program } from "../../src/simulator/shell.ts";
import type { World } from "../../src/simulator/world.ts";

/** An actor that does what a test tells it to, and remembers what it was given. */
export class Puppet implements Actor<null> {
  readonly state = null;
  readonly steps: { inputs: readonly Input[]; time: Time }[] = [];
  readonly address: Address;
  wakeAt = Number.POSITIVE_INFINITY;
  snapshotValue: unknown = "snapshot";
  react: (input: Input) => Effect[] = () => [];
  next: Effect[] = [];

  constructor(name: string) {
    this.address = address("gateway", name, "x");
  }

  get inputs(): Input[] {
    return this.steps.flatMap((step) => step.inputs);
  }

  of<Type extends Input["type"]>(type: Type) {
    return this.inputs.filter((input) => input.type === type) as Extract<Input, { type: Type }>[];
  }

  /** The numbers that `say` sent to it. */
  get heard(): number[] {
    return this.of("frame").flatMap(({ frame }) => (frame.type === "announce" ? frame.epoch : []));
  }

  step(_: null, inputs: readonly Input[], time: Time): Effect[] {
    this.steps.push({ inputs, time });
    if (this.wakeAt <= time.nowMs) this.wakeAt = Number.POSITIVE_INFINITY;
    return [...this.next.splice(0), ...inputs.flatMap(this.react)];
  }

  wakeAtMs(): number {
    return this.wakeAt;
  }

  snapshot(): unknown {
    return this.snapshotValue;
  }
}

export function startPuppet(world: World, name: string, program: Partial<Program> = {}) {
  const puppet = new Puppet(name);
  world.start({ name, create: () => puppet, ...program });
  return puppet;
}

/** Makes the puppet of this name return these effects from one step, now. */
export function act(world: World, name: string, ...effects: Effect[]): void {
  const shell = world.process(name);
  (shell.actor as Puppet).next.push(...effects);
  shell.wake();
  world.runFor(0);
}

export function say(to: { address: Address }, number: number, urgent?: true): Effect {
  const frame = { type: "announce", epoch: number } as const;
  return { type: "send", to: to.address, frame, ...(urgent && { urgent }) };
}
