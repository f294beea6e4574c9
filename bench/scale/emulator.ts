/** The agents, the frameworks and their load, over a few connections to a cluster's NATS. */
import { AGENT_LINK, FRAMEWORK_LINK } from "../../src/actors/settings.ts";
import { type JoinedBus, joinBus } from "../../src/services/process/bus.ts";
import { Random } from "../../src/simulator/random.ts";
import { EmulatedAgent } from "./agent.ts";
import { Crowd } from "./crowd.ts";
import { EmulatedFramework } from "./framework.ts";
import { drawKind, machine, ROLES } from "./mix.ts";
import { Tally } from "./tally.ts";

export const FRAMEWORKS = 200;
const AGENT_CONNECTIONS = 4;
/** All step this often, so a task's latency includes up to twice this. */
const TICK_MS = 5;

export class Emulator {
  readonly tally = new Tally();
  asked = 0;
  readonly #random = new Random(1);
  readonly #buses: readonly JoinedBus[];
  readonly #schedulers: Crowd;
  readonly #machines: readonly Crowd[];
  readonly #agents = new Map<EmulatedAgent, Crowd>();
  readonly #frameworks: EmulatedFramework[] = [];
  readonly #timer = setInterval(() => this.#tick(), TICK_MS);
  #perSecond = 0;
  #nextAskMs = Infinity;

  static async join(dir: string): Promise<Emulator> {
    const join = (): Promise<JoinedBus> => joinBus(dir, "emulator");
    return new Emulator(
      await join(),
      await Promise.all(Array.from({ length: AGENT_CONNECTIONS }, join)),
    );
  }

  private constructor(ofFrameworks: JoinedBus, ofAgents: readonly JoinedBus[]) {
    this.#buses = [ofFrameworks, ...ofAgents];
    this.#schedulers = new Crowd(ofFrameworks.bus, FRAMEWORK_LINK);
    this.#machines = ofAgents.map(({ bus }) => new Crowd(bus, AGENT_LINK));
  }

  /** Those that the master has sent and been sent. */
  get frames(): number {
    return [this.#schedulers, ...this.#machines].reduce(
      (sum, { sent, heard }) => sum + sent + heard,
      0,
    );
  }

  get problem(): unknown {
    return [this.#schedulers, ...this.#machines].find(({ problem }) => problem)?.problem;
  }

  /** When the oldest task that has not been launched was asked for. */
  get oldestWaitingMs(): number {
    return this.tally.waiting.values().next().value?.askedMs ?? this.#nextAskMs;
  }

  get areFrameworksActive(): boolean {
    return this.#frameworks.every(({ isActive }) => isActive);
  }

  /** They all call the master at the next tick. */
  addAgents(count: number): void {
    for (let index = 0; index < count; index++) {
      const agent = new EmulatedAgent(machine(index), this.tally);
      const crowd = this.#machines[index % AGENT_CONNECTIONS] as Crowd;
      this.#agents.set(agent, crowd);
      crowd.add(agent);
    }
  }

  addFrameworks(): void {
    for (let index = 0; index < FRAMEWORKS; index++) {
      const framework = new EmulatedFramework(`emulated-${index}`, this.tally);
      this.#frameworks.push(framework);
      this.#schedulers.add(framework);
    }
  }

  /** Tasks arrive at random at this rate, however far behind the master or the emulator falls. */
  setLoad(perSecond: number): void {
    this.#perSecond = perSecond;
    this.#nextAskMs = perSecond > 0 ? performance.now() : Infinity;
  }

  /** What is left of each running task's time passes so many times faster. */
  hurry(speed: number): void {
    for (const [agent, crowd] of this.#agents) {
      if (agent.hurry(performance.now(), speed)) crowd.wake(agent);
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all(this.#buses.map(({ connection }) => connection.close()));
  }

  #tick(): void {
    const turn = this.#schedulers.turn();
    while (this.#nextAskMs <= turn.nowMs) {
      const index = this.#random.int(0, FRAMEWORKS - 1);
      const framework = this.#frameworks[index] as EmulatedFramework;
      const [id, kind] = [`${++this.asked}`, drawKind(this.#random)];
      this.tally.waiting.set(id, { kind, askedMs: this.#nextAskMs });
      framework.ask(turn, { id, role: `role-${index % ROLES}`, count: 1, ...kind });
      this.#schedulers.wake(framework);
      this.#nextAskMs -= (1000 * Math.log(1 - this.#random.next())) / this.#perSecond;
    }
    this.#schedulers.tick();
    for (const crowd of this.#machines) crowd.tick();
  }
}
