import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { createAgent } from "../../actors/agent/agent.ts";
import { AGENT_LINK } from "../../actors/settings.ts";
import { openAgentDir } from "../../host/agent/agent-dir.ts";
import { createAgentHost, type StartedExecutor } from "../../host/agent/agent-host.ts";
import { startCollector } from "../../host/agent/collect.ts";
import { detectIsolation, detectResources } from "../../host/agent/detect.ts";
import { withHealthCheck } from "../../host/agent/health-check.ts";
import { serveLogs } from "../../host/agent/logs.ts";
import {
  openInventory,
  statedGpus,
  takeInventory,
  withGpuWatch,
} from "../../host/gpus/inventory.ts";
import type { Survey } from "../../host/gpus/nvidia-smi.ts";
import { withHeldImages } from "../../host/images/images.ts";
import { withDiskWatch } from "../../host/monitor/disk.ts";
import { withLoad } from "../../host/monitor/load.ts";
import { withGpus } from "../../protocol/gpus.ts";
import type { AgentInfo } from "../../protocol/messages.ts";
import {
  add,
  describe,
  excess,
  fromQuantities,
  isNone,
  NONE,
  type Resources,
  toQuantities,
} from "../../protocol/resources.ts";
import { backOffMs } from "../../protocol/time.ts";
import { fileJournal } from "../../runtime/embedded/file-journal.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { runActor } from "../../runtime/shell/shell.ts";
import { VERSION } from "../../runtime/version.ts";
import { executorSettings } from "../settings/apply.ts";
import { ServiceError } from "../settings/options.ts";
import { type AgentFile, agentFolder, agentMark, newInstance } from "../state/folder.ts";
import { keepReserve, withReserve } from "../state/reserve.ts";
import type { ExecutorOrder } from "./executor.ts";
import { hasLiveExecutor } from "./leftovers.ts";
import { type RunningService, serviceOf, watchOpening } from "./running-service.ts";

const MAX_EXECUTOR_POLL_MS = 500;

export interface AgentSetup {
  readonly dir: string;
  readonly name: string;
  /** Where the bus knows the agent by its keys. */
  readonly id?: string;
  /** The id of the token that it joined with. */
  readonly token?: string | undefined;
  readonly options: AgentFile;
  readonly features: AgentInfo["features"];
  readonly survey: Survey | undefined;
  readonly bus: Bus;
  readonly log: Logger;
  startExecutor(order: ExecutorOrder): StartedExecutor;
}

/** What was asked for and, for the rest, what the machine has. Refuses lanes that do not fit. */
export function resourcesOf(options: AgentFile, survey: Survey | undefined): Resources {
  const { cpus, mem, resources, lanes = [] } = options;
  const quantities = { ...toQuantities(detectResources()), ...resources };
  for (const [name, quantity] of Object.entries({ cpus, mem })) {
    if (quantity !== undefined) quantities[name] = quantity;
  }
  const total = withGpus(fromQuantities(quantities), statedGpus(takeInventory(survey, options)));
  const kept = lanes.reduce((sum, lane) => add(sum, lane.resources), NONE);
  const short = excess(kept, total);
  if (isNone(short)) return total;
  throw new ServiceError("usage", `--lane keeps ${describe(short)} more than the agent has.`);
}

/** An agent, the server of its tasks' output, and the collector of old sandboxes. */
export function startAgent(setup: AgentSetup): RunningService {
  const { name, options, survey, bus, log } = setup;
  const resources = resourcesOf(options, survey);
  const { id, dir, journalDir, release } = openAgentDir(agentFolder(setup.dir, name), setup.id);
  if (id !== (setup.id ?? id)) {
    release();
    throw new ServiceError(
      "failed",
      `${dir}/keys.json is not this agent's. Restore it, or remove that folder.`,
    );
  }
  const { host: address = hostname() } = options;
  const inventory = openInventory(dir, survey, options, hasLiveExecutor(dir));
  const gpus = statedGpus(inventory, survey, options);
  const agent = createAgent({
    id,
    name,
    instance: newInstance(),
    host: address,
    isolation: detectIsolation(),
    resources: withGpus(resources, gpus),
    gpus: gpus.length > 0 ? gpus : undefined,
    attributes: { ...options.attributes, name },
    lanes: options.lanes ?? [],
    features: setup.features,
    token: setup.token,
    version: VERSION,
    executorSettings: executorSettings(options),
    link: AGENT_LINK,
  });
  const machine = createAgentHost({
    dir,
    log,
    startExecutor: (generation) => setup.startExecutor({ agentDir: dir, agentId: id, generation }),
  });
  let host = survey
    ? withGpuWatch(machine, { dir, declared: options, survey, inventory, log })
    : machine;
  if (options.healthCheck) host = withHealthCheck(host, { command: options.healthCheck, name });
  const { journal, opened } = watchOpening(
    withReserve(fileJournal(journalDir, agentMark(dir)), setup.dir, "all"),
  );
  const actor = runActor(agent, {
    bus,
    journal,
    host: withHeldImages(withLoad(withDiskWatch(host, dir)), { dir }),
    log,
  });
  const stopServing = serveLogs({ bus, agentId: id, dir, log });
  const collector = startCollector({ dir, log });
  const stopReserve = keepReserve(setup.dir, log);
  const ending = new AbortController();
  const ready = opened.then(() => untilExecutorRuns(dir, ending.signal));
  const releaseAll = async (): Promise<void> => {
    ending.abort();
    stopServing();
    stopReserve();
    await collector.close();
    release();
  };
  return serviceOf(actor, releaseAll, ready);
}

function untilExecutorRuns(dir: string, signal: AbortSignal): Promise<void> {
  const poll = async (): Promise<void> => {
    for (let polls = 0; !hasLiveExecutor(dir); polls++) {
      await sleep(backOffMs(polls, 1, MAX_EXECUTOR_POLL_MS, 1.2), undefined, { signal });
    }
  };
  // The agent meets an unreadable record too, and reports it.
  return new Promise((resolve) => void poll().then(resolve, () => {}));
}
