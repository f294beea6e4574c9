/** What the emulated agents and frameworks have seen, on one clock. */
import type { AgentInfo } from "../../src/protocol/messages.ts";
import { meets, type TaskKind } from "./mix.ts";

export interface Launch {
  readonly askedMs: number;
  readonly launchedMs: number;
  readonly epoch: number;
}

export class Tally {
  readonly waiting = new Map<string, { readonly kind: TaskKind; readonly askedMs: number }>();
  readonly launches: Launch[] = [];
  readonly usedAgents = new Set<AgentInfo>();
  /** The agents that have registered with the newest leader. */
  readonly agents = new Set<object>();
  epoch = 0;
  succeeded = 0;
  /** Agents that gave up on a silent master, and frameworks that lost theirs. */
  redials = 0;
  disconnections = 0;

  registered(agent: object, epoch: number): void {
    if (epoch > this.epoch) this.agents.clear();
    this.epoch = Math.max(this.epoch, epoch);
    if (epoch === this.epoch) this.agents.add(agent);
  }

  launched(task: string, on: AgentInfo, epoch: number, launchedMs: number): void {
    const asked = this.waiting.get(task);
    if (asked === undefined) throw new Error(`Task ${task} was launched twice.`);
    if (!meets(on, asked.kind)) throw new Error(`Task ${task} may not run on ${on.name}.`);
    this.waiting.delete(task);
    this.usedAgents.add(on);
    this.launches.push({ askedMs: asked.askedMs, launchedMs, epoch });
  }
}
