/** The whole cluster in one process: the same actors, on the memory bus and file journals. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { detectFeatures } from "../../host/container/features.ts";
import { surveyGpus } from "../../host/gpus/nvidia-smi.ts";
import { DISMISSAL } from "../../protocol/messages.ts";
import { fileBlobs } from "../../runtime/embedded/file-blobs.ts";
import { fileJournal, readFileJournal } from "../../runtime/embedded/file-journal.ts";
import { fileLease } from "../../runtime/embedded/file-lease.ts";
import { memoryBus } from "../../runtime/embedded/memory-bus.ts";
import { createLogger, type Logger, messageOf, silentLogger } from "../../runtime/log.ts";
import type { Blobs } from "../../runtime/ports.ts";
import type { RunningActor } from "../../runtime/shell/shell.ts";
import {
  agentOptions,
  applyOptions,
  checkEmbedded,
  checkSize,
  numbered,
} from "../settings/apply.ts";
import { asServiceError, type EmbeddedOptions, ServiceError } from "../settings/options.ts";
import {
  agentFolder,
  agentNames,
  DEFAULT_SETTINGS,
  markOf,
  prepareFolder,
  privateFolder,
  readToken,
  type Settings,
  updateCluster,
} from "../state/folder.ts";
import { claim } from "../state/processes.ts";
import { makeRoom, withReserve } from "../state/reserve.ts";
import { obtainStoreKey, randomKey } from "../trust/store-key.ts";
import { type AgentSetup, startAgent } from "../wiring/agent.ts";
import { startExecutor } from "../wiring/executor.ts";
import { startFramework } from "../wiring/framework.ts";
import { killLeftovers } from "../wiring/leftovers.ts";
import { startMaster } from "../wiring/master.ts";
import type { RunningService } from "../wiring/running-service.ts";
import { AGENT_STOP_MS, SERVICE_STOP_MS } from "../wiring/stopping.ts";
import { Readiness, within } from "./readiness.ts";

interface EmbeddedCluster {
  readonly url: string;
  readonly token: string;
  /** Settles once it has stopped: after `close`, or with the error of an actor that failed. */
  readonly done: Promise<void>;
  /** Requeues running tasks and stops. Safe to call twice. */
  close(): Promise<void>;
}

/** A cluster within someone's program speaks only when it breaks. */
function errorsOnly(log: Logger): Logger {
  const child: Logger["child"] = (fields) => errorsOnly(log.child(fields));
  return { ...silentLogger, error: log.error.bind(log), child };
}

/** Resolves once the cluster can run a task. Throws ServiceError. */
export async function startEmbedded(
  options: EmbeddedOptions = {},
  log: Logger = errorsOnly(createLogger("allot")),
): Promise<EmbeddedCluster> {
  checkSize(options);
  const isThrowaway = options.dir === undefined;
  let embedded: Embedded | undefined;
  try {
    const dir = resolve(options.dir ?? mkdtempSync(join(tmpdir(), "allot-")));
    embedded = new Embedded(dir, isThrowaway, log);
    const url = await Promise.race([embedded.start(options), embedded.failure]);
    const { done, close } = embedded;
    return { url, token: readToken(dir), done, close };
  } catch (error) {
    await embedded?.close();
    throw asServiceError(error);
  }
}

class Embedded {
  readonly failure: Promise<never>;
  readonly done: Promise<void>;
  readonly #dir: string;
  readonly #isThrowaway: boolean;
  readonly #log: Logger;
  readonly #bus = memoryBus();
  readonly #blobs: Blobs;
  readonly #readiness = new Readiness(this.#bus);
  /** The master, then the batch framework. */
  readonly #schedulers: RunningService[] = [];
  readonly #agents: RunningService[] = [];
  readonly #executors = new Set<RunningActor>();
  #unclaim: (() => void) | undefined;
  #error: unknown;
  #fail: (error: unknown) => void = () => {};
  #finish: () => void = () => {};
  #closing: Promise<void> | undefined;

  constructor(dir: string, isThrowaway: boolean, log: Logger) {
    this.#dir = dir;
    this.#blobs = fileBlobs(join(dir, "blobs"));
    this.#isThrowaway = isThrowaway;
    this.#log = log;
    this.failure = new Promise((_, reject) => {
      this.#fail = reject;
    });
    this.done = new Promise((resolve, reject) => {
      this.#finish = () => (this.#error ? reject(asServiceError(this.#error)) : resolve());
    });
    for (const outcome of [this.failure, this.done]) outcome.catch(() => {});
    process.once("exit", this.#clear);
  }

  async start(options: EmbeddedOptions): Promise<string> {
    const [dir, bus] = [this.#dir, this.#bus];
    const settings = await this.#takeFolder(options);
    const journals = privateFolder(dir, "journals");
    const master = await startMaster({
      dir,
      name: "master-1",
      options: settings,
      bus,
      blobs: this.#blobs,
      journal: fileJournal(join(journals, "registry"), markOf(dir, "registry")),
      lease: fileLease(join(journals, "lease")),
      log: this.#log.child({ actor: "master" }),
    });
    this.#schedulers.push(this.#watch(master));
    const ports = { dir, name: "batch", bus, log: this.#log.child({ actor: "batch" }) };
    const [mark, appsDir] = [markOf(dir, "batch"), join(journals, "apps")];
    const batch = { ...withReserve(fileJournal(join(journals, "batch"), mark), dir, "half"), mark };
    const apps = { ...fileJournal(appsDir), read: () => readFileJournal(appsDir) };
    const keyFor = (id?: string) => obtainStoreKey(dir, randomKey, id);
    this.#schedulers.push(this.#watch(startFramework(ports, batch, apps, keyFor)));
    // No task may start in a cluster whose stored state is then refused. A throwaway has none.
    if (!this.#isThrowaway) await this.#readiness.schedulers();

    const names = numbered("agent", settings.agents);
    // Nobody can add an image to a throwaway cluster, so it is spared the probe.
    const features = this.#isThrowaway ? [] : await detectFeatures();
    const found = { features, survey: await surveyGpus() };
    for (const name of names)
      this.#agents.push(this.#watch(this.#startAgent(name, settings, found)));
    await Promise.all(this.#agents.map(({ ready }) => ready));
    await this.#readiness.agents(names);
    if (this.#isThrowaway) await this.#readiness.schedulers();
    return master.url;
  }

  readonly close = (): Promise<void> => {
    this.#closing ??= this.#stop().finally(this.#finish);
    return this.#closing;
  };

  async #takeFolder(options: EmbeddedOptions): Promise<Settings> {
    const dir = this.#dir;
    prepareFolder(dir);
    this.#unclaim = await claim(dir, "embedded", "embedded");
    const { settings } = await updateCluster(dir, (stored) => {
      if (stored?.bus === "nats") {
        this.#release();
        throw new ServiceError("usage", `The cluster in ${dir} was created to run over NATS.`);
      }
      const settings = applyOptions(stored?.settings ?? DEFAULT_SETTINGS, options, []);
      checkEmbedded(settings);
      return { gateways: {}, ...stored, bus: "embedded", ownsNats: false, settings };
    });
    return settings;
  }

  #startAgent(
    name: string,
    settings: Settings,
    found: Pick<AgentSetup, "features" | "survey">,
  ): RunningService {
    const bus = this.#bus;
    const options = agentOptions(settings);
    return startAgent({
      dir: this.#dir,
      name,
      options,
      ...found,
      bus,
      log: this.#log.child({ actor: name }),
      startExecutor: (order) => {
        const log = this.#log.child({ actor: `executor ${name}` });
        const ports = { bus, log, options, makeRoom: () => makeRoom(this.#dir, false) };
        const executor = startExecutor(order, { ...ports, dir: this.#dir });
        this.#executors.add(executor);
        return { ended: executor.done.finally(() => this.#executors.delete(executor)) };
      },
    });
  }

  #watch(service: RunningService): RunningService {
    service.done.catch((error: unknown) => {
      // The cluster goes on without an agent that was removed from it.
      if (messageOf(error) === DISMISSAL) return undefined;
      this.#error ??= error;
      this.#fail(error);
      return this.close();
    });
    return service;
  }

  async #stop(): Promise<void> {
    this.#readiness.close();
    const stop = async (services: readonly RunningService[], timeoutMs: number): Promise<void> => {
      // With an actor broken, the others could wait for it in vain.
      if (!this.#error) await within(timeoutMs, Promise.allSettled(services.map((p) => p.stop())));
      await Promise.all(services.map((service) => service.close()));
    };
    await stop(this.#agents, AGENT_STOP_MS);
    await Promise.all([...this.#executors].map((executor) => executor.close()));
    for (const service of this.#schedulers.toReversed()) await stop([service], SERVICE_STOP_MS);
    await this.#bus.close();
    process.off("exit", this.#clear);
    this.#clear();
  }

  /** Also runs if the program exits without `close`. */
  readonly #clear = (): void => {
    const dir = this.#dir;
    // Without the claim, the folder's tasks are another process's.
    if (this.#unclaim) for (const name of agentNames(dir)) killLeftovers(agentFolder(dir, name));
    this.#release();
    if (this.#isThrowaway) rmSync(dir, { recursive: true, force: true });
  };

  #release(): void {
    this.#unclaim?.();
    this.#unclaim = undefined;
  }
}
