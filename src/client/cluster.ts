import { type JobFile, parseJob, toJobFile } from "../job-file/job.ts";
import { parsePositiveAmount } from "../job-file/units.ts";
import { SCALE } from "../protocol/resources.ts";
import { ServiceError } from "../services/options.ts";
import { Api } from "./api.ts";
import { checked } from "./checked.ts";
import { AllotError } from "./errors.ts";
import { type JobHandle, jobHandle } from "./job.ts";
import { requireCluster } from "./locate.ts";
import type { Plan, Status } from "./wire.ts";

export interface ConnectOptions {
  /** The URL of a gateway, or those of several with commas between. */
  url?: string | undefined;
  /** By default `ALLOT_TOKEN`, or the token that goes with the cluster that is found. */
  token?: string | undefined;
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
export interface Cluster {
  /**
   * Resolves once the job is stored. Its tasks get this process's `PATH` and `LANG`, and run in
   * this process's directory unless it sets `cwd`.
   */
  submit(job: JobFile, options?: SubmitOptions): Promise<JobHandle>;
  /** Where and when the job would run. Submits nothing. */
  plan(job: JobFile): Promise<Plan>;
  /** A job that was submitted earlier: an id, or `last`. */
  job(id: string): Promise<JobHandle>;
  status(): Promise<Status>;
  /** Fails the calls in progress. After `startCluster`, it also stops the cluster and its tasks. */
  close(): Promise<void>;
}

/**
 * Finds the cluster as the command line does: `url` or `ALLOT_URL`, else `ALLOT_DIR`, else the
 * user's config.yaml, else the default local cluster. Resolves once that has accepted the token.
 */
export async function connect(options: ConnectOptions = {}): Promise<Cluster> {
  refuseUnknown(options, ["url", "token"]);
  const api = new Api(await requireCluster(options));
  await api.status().catch((error) => {
    api.close();
    throw error;
  });
  return clusterOf(api, async () => {});
}

/** Runs a whole cluster inside this process. Nothing of it outlives `close`. */
export async function startCluster(options: StartOptions = {}): Promise<Cluster> {
  refuseUnknown(options, ["agents", "cpus", "mem"]);
  const quantity = (name: "cpus" | "mem"): number | undefined =>
    options[name] === undefined
      ? undefined
      : checked(name, () => parsePositiveAmount(name, String(options[name]))) / SCALE;
  const size = { agents: options.agents, cpus: quantity("cpus"), mem: quantity("mem") };
  const { startEmbedded } = await import("../services/embedded.ts");
  const embedded = await startEmbedded(size).catch((error) => {
    if (!(error instanceof ServiceError)) throw error;
    throw new AllotError(error.code === "usage" ? "invalid" : "internal", error.message);
  });
  const api = new Api({ urls: [embedded.url], token: embedded.token });
  return clusterOf(api, () => embedded.close());
}

function refuseUnknown(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new AllotError("invalid", `unknown option ${unknown}; there are ${known.join(", ")}`);
}

function clusterOf(api: Api, stop: () => Promise<void>): Cluster {
  const prepare = (job: JobFile): JobFile =>
    checked("job", () => toJobFile(parseJob(job, { env: process.env, cwd: process.cwd() })));
  return {
    async submit(job, { idempotencyKey } = {}) {
      return jobHandle(api, (await api.submit(prepare(job), idempotencyKey)).id);
    },
    plan: async (job) => api.plan(prepare(job)),
    job: async (id) => jobHandle(api, (await api.showJob(id)).id),
    status: () => api.status(),
    close() {
      api.close();
      return stop();
    },
  };
}
