import { createExecutor } from "../actors/executor/executor.ts";
import { AGENT_LINK } from "../actors/settings.ts";
import { createExecutorHost } from "../host/executor-host.ts";
import type { Logger } from "../runtime/log.ts";
import type { Bus } from "../runtime/ports.ts";
import { type RunningActor, runActor } from "../runtime/shell.ts";
import { newInstance } from "./folder.ts";

/** What an agent tells the executor that it starts. */
export interface ExecutorOrder {
  readonly agentDir: string;
  readonly agentId: string;
  readonly generation: number;
}

export function startExecutor(order: ExecutorOrder, bus: Bus, log: Logger): RunningActor {
  const { agentDir, agentId, generation } = order;
  const host = createExecutorHost({ dir: agentDir, generation, log });
  const instance = newInstance();
  const executor = createExecutor({ agentId, instance, generation, link: AGENT_LINK });
  return runActor(executor, { bus, host, log });
}
