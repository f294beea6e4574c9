import type { EmbeddedOptions } from "./options.ts";

export interface EmbeddedCluster {
  readonly url: string;
  readonly token: string;
  /** Requeues running tasks and stops. Safe to call twice. */
  close(): Promise<void>;
}

/** Runs a whole cluster in this process. Resolves once it can run a task. Throws ServiceError. */
export declare function startEmbedded(options?: EmbeddedOptions): Promise<EmbeddedCluster>;
