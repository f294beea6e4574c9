import type { Plan, Status } from "../api/wire.ts";
import { Api } from "../client/api.ts";
import { AllotError } from "../client/errors.ts";
import { type Endpoint, requireCluster } from "../client/locate.ts";
import { TokenApi } from "../client/tokens.ts";
import type { FunctionPool } from "../frameworks/functions/types.ts";
import type { Driver, FrameworkCallbacks } from "../frameworks/library/types.ts";
import type { JobFile } from "../job-file/job.ts";
import { parsePositiveAmount } from "../job-file/units.ts";
import type { Top } from "../protocol/live-use.ts";
import { SCALE } from "../protocol/resources.ts";
import type { Job } from "../protocol/views.ts";
import type { Volume } from "../protocol/volumes.ts";
import { ServiceError } from "../services/settings/options.ts";
import { checked, refuseUnknown } from "./checked.ts";
import type { RunningScheduler } from "./frameworks/run-scheduler.ts";
import { type JobHandle, jobHandle, patienceOf, type WaitOptions } from "./job.ts";
import { type Operating, operatingOf } from "./operating.ts";
import type {
  FrameworkOptions,
  FunctionsOptions,
  SpawnedFramework,
  SpawnOptions,
} from "./options.ts";
import { prepareJob } from "./prepare.ts";
import { type Schedules, schedulesOf } from "./schedules.ts";
import { type Secrets, secretsOf } from "./secrets.ts";

export interface ConnectOptions {
  /** The URL of a gateway, or those of several with commas between. */
  url?: string | undefined;
  /** By default `ALLOT_TOKEN`, or the token that goes with the cluster that is found. */
  token?: string | undefined;
  /** The cluster's certificate authority, in PEM. By default the file that `ALLOT_CA` names. */
  ca?: string | undefined;
}

export interface StartOptions {
  /** 1 by default. */
  agents?: number | undefined;
  /** Of each agent. By default, what this machine has. */
  cpus?: number | undefined;
  /** Of each agent, like `8G`. By default, what this machine has. */
  mem?: string | undefined;
}

export interface SubmitOptions {
  /** Submitting again with the same key gives the same job, even from another process. */
  idempotencyKey?: string | undefined;
}

/** A connection that moves between the cluster's masters unseen. Failures are `AllotError`s. */
export interface Cluster extends Operating {
  /**
   * Resolves once the job is stored. Its tasks get this process's `PATH` and `LANG`, and run in
   * their sandboxes unless it sets `cwd`.
   */
  submit(job: JobFile, options?: SubmitOptions): Promise<JobHandle>;
  /** `submit` and `wait` in one, and quicker for a short job. Look at the result's `state`. */
  run(job: JobFile, options?: SubmitOptions & WaitOptions): Promise<Job>;
  /** Where and when the job would run. Submits nothing. */
  plan(job: JobFile): Promise<Plan>;
  /** A job that was submitted earlier: an id, a name, or `last`. */
  job(id: string): Promise<JobHandle>;
  /** Its size and use, its members, and warnings. It answers even while no master leads. */
  status(): Promise<Status>;
  /** Your volumes or, for an admin, a user's. */
  volumes(options?: { user?: string | undefined }): Promise<Volume[]>;
  /** Deletes a volume that no job has, with all its data. */
  removeVolume(name: string, options?: { user?: string | undefined }): Promise<void>;
  /** What running tasks use now, busiest first: all, or those of one job or user. */
  top(filter?: { job?: string | undefined; user?: string | undefined }): Promise<Top>;
  /** They submit a job at set times. */
  readonly schedules: Schedules;
  readonly secrets: Secrets;
  /** Runs a scheduler in this process. Resolves once it is active, or stands by for another. */
  framework(options: FrameworkOptions, callbacks?: FrameworkCallbacks): Promise<Driver>;
  /** Resolves once the workers that the cluster has room for are up. Rejects if none ever could be. */
  functions(options: FunctionsOptions): Promise<FunctionPool>;
  /** Runs a scheduler on the cluster itself, and starts it again whenever it dies. */
  spawnFramework(options: SpawnOptions): Promise<SpawnedFramework>;
  /** By its name or id. Kills its tasks. */
  stopFramework(name: string): Promise<void>;
  /**
   * Fails the calls in progress, and stops its pools and frameworks; one with an `id` leaves its
   * tasks to a successor. After `startCluster`, it also stops the cluster and its tasks.
   */
  close(): Promise<void>;
}

/**
 * Finds the cluster as the command line does: `url` or `ALLOT_URL`, else `ALLOT_DIR`, else the
 * user's config.yaml, else the default local cluster. Resolves once that has accepted the token.
 */
export async function connect(options: ConnectOptions = {}): Promise<Cluster> {
  refuseUnknown(options, ["url", "token", "ca"]);
  const endpoint = await requireCluster(options);
  const api = new Api(endpoint);
  await api.status().catch((error) => {
    api.close();
    throw error;
  });
  return clusterOf(endpoint, api, async () => {});
}

/** Runs a whole cluster inside this process. Nothing of it outlives `close`. */
export async function startCluster(options: StartOptions = {}): Promise<Cluster> {
  refuseUnknown(options, ["agents", "cpus", "mem"]);
  const quantity = (name: "cpus" | "mem"): number | undefined =>
    options[name] === undefined
      ? undefined
      : checked(name, () => parsePositiveAmount(name, String(options[name]))) / SCALE;
  const size = { agents: options.agents, cpus: quantity("cpus"), mem: quantity("mem") };
  const { startEmbedded } = await import("../services/local/embedded.ts");
  const embedded = await startEmbedded(size).catch((error) => {
    if (!(error instanceof ServiceError)) throw error;
    throw new AllotError(error.code === "usage" ? "invalid" : "internal", error.message);
  });
  const endpoint = { urls: [embedded.url], token: embedded.token };
  return clusterOf(endpoint, new Api(endpoint), () => embedded.close());
}

function clusterOf(endpoint: Endpoint, api: Api, stop: () => Promise<void>): Cluster {
  const stops = new Set<() => Promise<void>>();
  let isClosed = false;
  async function adopt<Running extends RunningScheduler>(
    start: () => Promise<Running>,
    keepTasks: boolean,
  ): Promise<Running> {
    const running = isClosed ? undefined : await start();
    if (running === undefined || isClosed) {
      await running?.driver.stop({ keepTasks });
      throw new AllotError("unreachable", "the connection to the cluster was closed");
    }
    const { driver, ready } = running;
    const end = (): Promise<void> => driver.stop({ keepTasks });
    stops.add(end);
    void driver.closed.catch(() => {}).then(() => stops.delete(end));
    await ready;
    return running;
  }
  const tokens = new TokenApi(endpoint);
  return {
    ...operatingOf(api, tokens),
    async submit(job, { idempotencyKey } = {}) {
      return jobHandle(api, (await api.submit(prepareJob(job), idempotencyKey)).id);
    },
    async run(job, options = {}) {
      refuseUnknown(options, ["idempotencyKey", "timeout", "signal"]);
      return api.runJob(prepareJob(job), options.idempotencyKey, patienceOf(options));
    },
    plan: async (job) => api.plan(prepareJob(job), { advises: true }),
    job: async (id) => jobHandle(api, (await api.showJob(id)).id),
    status: () => api.fullStatus(),
    volumes: ({ user } = {}) => api.services.listVolumes(user),
    removeVolume: async (name, { user } = {}) => void (await api.services.removeVolume(name, user)),
    top: (filter) => api.top(filter),
    schedules: schedulesOf(api, prepareJob),
    secrets: secretsOf(api),
    // Loaded on first use, as most programs only submit jobs.
    async framework(options, callbacks = {}) {
      const { startFramework } = await import("./frameworks/framework.ts");
      const start = () => startFramework(endpoint, options, callbacks);
      return (await adopt(start, options?.id !== undefined)).driver;
    },
    async functions(options) {
      const { startPool } = await import("./frameworks/functions.ts");
      return (await adopt(() => startPool(endpoint, api, options), false)).pool;
    },
    spawnFramework: async (options) =>
      (await import("./frameworks/spawn.ts")).spawnFramework(api, options),
    stopFramework: async (name) => void (await api.stopFramework(name)),
    async close() {
      isClosed = true;
      api.close();
      tokens.close();
      await Promise.all([...stops].map((end) => end()));
      return stop();
    },
  };
}
