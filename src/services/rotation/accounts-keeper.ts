/**
 * Keeps NATS's accounts in line with the agent tokens and the bus's secret. A server closes the
 * connections of a signer that it is no longer told of, so a revocation costs one message for each
 * account, and agents need no leader to stay on the bus. Every master tells every server, as a
 * server may outlive its own master.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { HttpError } from "../../gateway/http/errors.ts";
import { address, LEADER } from "../../protocol/address.ts";
import { TOKEN_NEWS } from "../../protocol/tokens.ts";
import { type Logger, messageOf, throttledWarning } from "../../runtime/log.ts";
import type { Bus, Lease } from "../../runtime/ports.ts";
import { createRequester, type Requester } from "../../runtime/requests.ts";
import { newInstance } from "../state/folder.ts";
import type { AccountClaim } from "../trust/accounts.ts";
import { busKeysOf, readAgentTokens } from "../trust/key-files.ts";
import { askToRenew } from "../trust/renewals.ts";
import { serversOf } from "../trust/system.ts";
import { writeAccounts } from "./files.ts";
import { pushAccounts } from "./push.ts";

/**
 * From when a token was last known to be good, so that its agents can hand their tasks back. A
 * master that hears of its end late does not let them in again.
 */
const LEAVING_MS = 20_000;
const LEAVING_SPREAD_MS = 2000;
const LEAVING_TICK_MS = 2000;
/** For news that was lost, a token that has expired, and a server that started from an old file. */
const TICK_MS = 5000;
const ASK_MS = 3000;

export interface KeeperPorts {
  readonly dir: string;
  readonly name: string;
  readonly bus: Bus;
  readonly lease: Pick<Lease, "read">;
  readonly log: Logger;
}

export class AccountsKeeper {
  readonly #ports: KeeperPorts;
  readonly #requester: Requester;
  readonly #unsubscribe: () => void;
  readonly #warn: ReturnType<typeof throttledWarning>;
  /** The leader's agent tokens, and when each expires. */
  #tokens = new Map<string, number>();
  #revision: number | undefined;
  readonly #goodAtMs = new Map<string, number>();
  #isAnyLeaving = false;
  /** What NATS was last told, and the tokens among it. */
  #told: { readonly cause: string; readonly claims: AccountClaim[] } | undefined;
  #letIn: ReadonlySet<string>;
  #last: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(ports: KeeperPorts) {
    const { dir, name, bus, log } = ports;
    this.#ports = ports;
    this.#warn = throttledWarning(log, "cannot tell NATS whom to let in");
    this.#letIn = new Set(readAgentTokens(dir));
    this.#requester = createRequester(bus, address("gateway", name, `${newInstance()}-accounts`));
    this.#unsubscribe = bus.subscribe(TOKEN_NEWS, this.#tick);
    this.#timer = setTimeout(this.#tick, LEAVING_TICK_MS).unref();
  }

  async untilLetIn(token: string): Promise<void> {
    if (this.#letIn.has(token)) return;
    await this.update().catch(this.#report);
    if (this.#letIn.has(token)) return;
    throw new HttpError("unavailable", "NATS has not yet been told of this token");
  }

  /** Resolves once nats.conf and the servers have what was true after this call. */
  update(): Promise<void> {
    this.#next ??= this.#last.then(() => {
      this.#next = undefined;
      return this.#update();
    });
    this.#last = this.#next.catch(() => {});
    return this.#next;
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#unsubscribe();
    this.#requester.close();
  }

  readonly #report = (error: unknown): void => {
    if (!this.#isClosed && !(error instanceof NoLeader)) this.#warn({ problem: messageOf(error) });
  };

  readonly #tick = (): void => {
    void this.update()
      .catch(this.#report)
      .then(() => {
        clearTimeout(this.#timer);
        const pauseMs = this.#isAnyLeaving ? LEAVING_TICK_MS : TICK_MS;
        if (!this.#isClosed) this.#timer = setTimeout(this.#tick, pauseMs).unref();
      });
  };

  async #update(): Promise<void> {
    const { dir, bus, lease, log } = this.#ports;
    await this.#fetchTokens();
    const isUntouched = ["agent-tokens.json", "keys.json"].every((f) => !existsSync(join(dir, f)));
    if (isUntouched && this.#tokens.size === 0) return;
    // A leader on the small side of a split vouches for an old table. The lease cannot be read there.
    await lease.read().catch(() => Promise.reject(new NoLeader()));
    const { good, leaving } = this.#sortTokens();
    this.#isAnyLeaving = leaving.length > 0;
    if (this.#isAnyLeaving) askToRenew(bus, { tokens: leaving, spreadMs: LEAVING_SPREAD_MS });
    // In order, so that every master says the same.
    const letIn = new Set([...good, ...leaving].sort());
    await this.#tell([...letIn]);
    for (const token of this.#letIn) {
      if (!letIn.has(token)) log.info({ token }, "shut the agents of a token out of the bus");
    }
    this.#letIn = letIn;
  }

  async #tell(tokens: readonly string[]): Promise<void> {
    const { dir, log } = this.#ports;
    const cause = JSON.stringify([busKeysOf(dir).trusted, tokens]);
    const known = this.#told?.cause === cause ? this.#told.claims : undefined;
    // A server alone starts from the file that was written here, and nobody else tells it anything.
    if (known && serversOf(dir).others.length === 0) return;
    if (!known) this.#told = undefined;
    const claims = known ?? (await writeAccounts(dir, tokens));
    await pushAccounts(dir, claims, log);
    this.#told = { cause, claims };
  }

  async #fetchTokens(): Promise<void> {
    const request = { type: "syncTokens", revision: this.#revision } as const;
    const answer = await this.#requester.request(LEADER, request, { timeoutMs: ASK_MS });
    if ("refusal" in answer) throw new NoLeader();
    const { revision, credentials, onHold = [] } = answer.result;
    this.#revision = revision;
    if (credentials === null) return;
    const agents = [...credentials, ...onHold].filter(({ user }) => user === null);
    const nowMs = performance.now();
    this.#tokens = new Map(agents.map((one) => [one.token, nowMs + (one.expiresInMs ?? Infinity)]));
  }

  #sortTokens(): { good: string[]; leaving: string[] } {
    const nowMs = performance.now();
    const good = [...this.#tokens].flatMap(([id, endMs]) => (endMs > nowMs ? id : []));
    for (const id of good) this.#goodAtMs.set(id, nowMs);
    const leaving: string[] = [];
    for (const [id, atMs] of this.#goodAtMs) {
      if (nowMs > atMs + LEAVING_MS) this.#goodAtMs.delete(id);
      else if (atMs < nowMs) leaving.push(id);
    }
    return { good, leaving };
  }
}

class NoLeader extends Error {
  override readonly message = "no leader answers its master";
}
