import { hostname } from "node:os";
import { createExecutor } from "../../actors/executor/executor.ts";
import { AGENT_LINK, type ExecutorConfig } from "../../actors/settings.ts";
import { withAttachments } from "../../host/attach/attach.ts";
import { createExecutorHost } from "../../host/executor/executor-host.ts";
import { withHealthProbe } from "../../host/executor/health.ts";
import { withCollectedFiles } from "../../host/files/collecting.ts";
import { withSentFiles } from "../../host/files/sending.ts";
import { StoreClient } from "../../host/files/store-client.ts";
import { GpuMeter } from "../../host/gpus/meter.ts";
import { withImages } from "../../host/images/images.ts";
import type { AgentTls } from "../../host/images/transfer.ts";
import { withAddresses } from "../../host/layers/addresses.ts";
import { withCheckpoints } from "../../host/layers/checkpoints.ts";
import { withClusterAccess } from "../../host/layers/cluster-access.ts";
import { withKeptSandboxes } from "../../host/layers/kept-sandboxes.ts";
import { withPortCheck } from "../../host/layers/ports.ts";
import { withProbes } from "../../host/layers/probes.ts";
import { Volumes } from "../../host/layers/volumes.ts";
import { serveObservations } from "../../host/monitor/tasks.ts";
import { withOutputCopies } from "../../host/output/upload.ts";
import { withSteps } from "../../host/steps/steps.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { type RunningActor, runActor } from "../../runtime/shell/shell.ts";
import { VERSION } from "../../runtime/version.ts";
import { executorSettings } from "../settings/apply.ts";
import { type AgentFile, newInstance } from "../state/folder.ts";
import { findGateways } from "./gateways.ts";
import { serviceOf } from "./running-service.ts";

/** What an agent tells the executor that it starts. */
export interface ExecutorOrder {
  readonly agentDir: string;
  readonly agentId: string;
  readonly generation: number;
}

interface ExecutorPorts {
  /** The state folder. */
  readonly dir: string;
  readonly bus: Bus;
  /** For the tasks that attach, if they need another. */
  readonly taskBus?: Bus;
  readonly log: Logger;
  /** Its agent's. */
  readonly options: AgentFile;
  /** Images are served on the local address that reaches this one; by default, loopback. */
  readonly towards?: string | undefined;
  readonly tls?: AgentTls | undefined;
  /** Frees a little of a full disk. */
  readonly makeRoom?: (() => void) | undefined;
  /** Set unless it shares the leader's process. `peer` is its address on `bus` for other executors. */
  readonly permits?: Pick<ExecutorConfig, "checksIn" | "peer">;
}

export function startExecutor(order: ExecutorOrder, ports: ExecutorPorts): RunningActor {
  const { agentDir: dir, agentId, generation } = order;
  const { bus, log, options, towards, tls, makeRoom } = ports;
  const { host: address = hostname(), imageCacheBytes: cacheBytes } = options;
  const { anyUser = false, allowPlaintext } = options;
  const input = { bus, agentId };
  const launcher = createExecutorHost({ dir, generation, log, anyUser, input, makeRoom });
  const gpus = new GpuMeter({ dir, log, pidsOf: (task) => launcher.pidsOf(task) });
  // Innermost first: a readiness command must see all that the other layers give its task.
  let host = withProbes(gpus.around(launcher), {
    dir,
    host: address,
    anyUser,
    commandWithin: (task, command) => launcher.commandWithin(task, command),
  });
  host = withAddresses(host, { dir, anyUser });
  const store = new StoreClient(bus, agentId);
  host = withCheckpoints(host, { dir, store, log, anyUser });
  const archives = withImages(host, {
    dir,
    agentId,
    bus,
    store,
    log,
    towards,
    cacheBytes,
    tls,
    allowPlaintext,
  });
  host = withSentFiles(archives, { dir, store, archives, anyUser });
  host = withCollectedFiles(host, { dir, store, anyUser });
  host = withAttachments(host, { bus: ports.taskBus ?? bus, agentId, dir, log, anyUser });
  host = withOutputCopies(host, { dir, agentId, blobs: store, log });
  const agent = { dir: ports.dir, agentDir: dir, agentId, options };
  host = withClusterAccess(host, { dir, log, findGateways: () => findGateways(bus, agent) });
  host = withHealthProbe(withPortCheck(host), { dir });
  host = withSteps(host, { bus, agentId, log, interiorOf: (task) => launcher.interiorOf(task) });
  const volumes = new Volumes({ dir, anyUser });
  host = volumes.lendIn(withKeptSandboxes(host, { dir, anyUser }));
  const stopServing = serveObservations({
    bus,
    agentId,
    log,
    pidsOf: (task) => launcher.pidsOf(task),
    useOf(task) {
      const use = launcher.useOf(task);
      return use && { ...use, gpu: gpus.useOf(task) };
    },
    removeVolume: (request) => volumes.remove(request),
  });
  const executor = createExecutor({
    agentId,
    instance: newInstance(),
    generation,
    version: VERSION,
    settings: executorSettings(options),
    link: AGENT_LINK,
    ...ports.permits,
  });
  return serviceOf(runActor(executor, { bus, host, log }), () => {
    stopServing();
    store.close();
  });
}
