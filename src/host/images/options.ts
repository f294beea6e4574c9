import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import type { Store } from "../files/store-client.ts";
import type { AgentTls } from "./transfer.ts";

export interface ImageOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly agentId: string;
  readonly bus: Bus;
  readonly store: Pick<Store, "read">;
  readonly log: Logger;
  /**
   * A host, with or without a port. Other agents are served on the address by which this machine
   * reaches it. By default, on loopback.
   */
  readonly towards?: string | undefined;
  /** By default, a quarter of the file system. */
  readonly cacheBytes?: number | undefined;
  /** Without it, other agents are served beyond loopback only if plaintext is allowed. */
  readonly tls?: AgentTls | undefined;
  readonly allowPlaintext?: boolean | undefined;
}
