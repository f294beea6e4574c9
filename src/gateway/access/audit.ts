/** Writes the audit log: before an action starts, and again when it has ended. */
import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { address, LEADER } from "../../protocol/address.ts";
import { keepNewest } from "../../protocol/collections.ts";
import { type AuditRecord, USERS_AUDIT_KEY } from "../../protocol/tokens.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { createRequester, type Requester } from "../../runtime/requests.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import type { Caller } from "./auth.ts";
import { Rate } from "./limits.ts";

const MAX_TEXT_CHARS = 500;
/** Of each user. The rest are only counted, in the next that is written. */
const REFUSALS_PER_SECOND = 0.1;
export const REFUSALS_AT_ONCE = 100;
/** Reading another's logs, or typing into their job, is many requests and one action. */
const REPEAT_MS = 60_000;
const MAX_REMEMBERED = 10_000;
/** Nobody waits for these, so they can outlast a slow election. */
const OUTCOME_TIMEOUT_MS = 60_000;

export interface AuditorOptions {
  readonly bus: Bus;
  /** Of the master that hosts it. */
  readonly name: string;
  readonly instance: string;
  readonly log: Logger;
}

/** Who does what, to which target. */
export interface AuditedAction {
  readonly caller: Caller;
  readonly request: IncomingMessage;
  readonly action: string;
  readonly target: string;
  readonly details?: string | undefined;
}

export class Auditor {
  readonly #requester: Requester;
  readonly #log: Logger;
  readonly #refusals = new Rate(REFUSALS_PER_SECOND, REFUSALS_AT_ONCE);
  readonly #unwritten = new Map<string, number>();
  readonly #notedAtMs = new Map<string, number>();

  constructor({ bus, name, instance, log }: AuditorOptions) {
    this.#requester = createRequester(bus, address("gateway", name, `${instance}-audit`));
    this.#log = log;
  }

  /** An action with no target takes the id that it made. */
  async around<Result>(audited: AuditedAction, act: () => Promise<Result>): Promise<Result> {
    const key = newKey(audited);
    const begun = recordOf(audited, "unknown");
    await this.#writeAhead(key, begun);
    try {
      const result = await act();
      const target = begun.target ?? (result as { id?: string } | undefined)?.id ?? null;
      this.#writeBehind(key, { ...begun, target, outcome: "done" });
      return result;
    } catch (error) {
      const message = textOf(messageOf(error));
      this.#writeBehind(key, { ...begun, outcome: outcomeOf(error), message });
      throw error;
    }
  }

  /** For access that goes on, and has no outcome. */
  async note(audited: AuditedAction): Promise<void> {
    const same = `${audited.caller.token} ${audited.action} ${audited.target}`;
    if (performance.now() < (this.#notedAtMs.get(same) ?? -Infinity) + REPEAT_MS) return;
    await this.#writeAhead(newKey(audited), recordOf(audited, "done"));
    this.#notedAtMs.set(same, performance.now());
    keepNewest(this.#notedAtMs, MAX_REMEMBERED);
  }

  refused(audited: AuditedAction, why: string): void {
    const who = audited.caller.user || audited.caller.token;
    const unwritten = this.#unwritten.get(who) ?? 0;
    if (!this.#refusals.allows(who)) return void this.#unwritten.set(who, unwritten + 1);
    this.#unwritten.delete(who);
    const more = unwritten > 0 ? ` (after ${unwritten} refusals that were only counted)` : "";
    this.#writeBehind(randomUUID(), {
      ...recordOf(audited, "refused"),
      message: textOf(why) + more,
    });
  }

  close(): void {
    this.#requester.close();
  }

  /** With a full disk an admin must still be able to act, and the master's own log has to do. */
  async #writeAhead(key: string, record: AuditRecord): Promise<void> {
    const refusal = await this.#write(key, record, ANSWER_TIMEOUT_MS);
    if (refusal === undefined || refusal.code === "full") return;
    throw new HttpError("unavailable", `master: ${refusal.message}`);
  }

  #writeBehind(key: string, record: AuditRecord): void {
    void this.#write(key, record, OUTCOME_TIMEOUT_MS);
  }

  async #write(key: string, record: AuditRecord, timeoutMs: number) {
    if (record.outcome !== "unknown" || record.message !== null) this.#log.info(record, "audit");
    const request = { type: "recordAudit", key, record } as const;
    const answer = await this.#requester.request(LEADER, request, { timeoutMs });
    return "refusal" in answer ? answer.refusal : undefined;
  }
}

function newKey({ caller }: AuditedAction): string {
  return caller.admin ? randomUUID() : USERS_AUDIT_KEY + randomUUID();
}

function recordOf(audited: AuditedAction, outcome: AuditRecord["outcome"]): AuditRecord {
  const { caller, request, action, target, details } = audited;
  return {
    user: caller.user || null,
    token: caller.job ? `job ${caller.job.id}` : caller.token || null,
    from: request.socket.remoteAddress ?? "",
    action,
    target: target ? textOf(target) : null,
    details: details ? textOf(details) : null,
    outcome,
    message: null,
  };
}

/** A request that got no answer, or whose caller hung up, may have taken effect all the same. */
function outcomeOf(error: unknown): AuditRecord["outcome"] {
  if (error instanceof Error && error.name === "AbortError") return "unknown";
  if (!(error instanceof HttpError)) return "failed";
  if (error.code === "forbidden") return "refused";
  return error.code === "unavailable" || error.code === "unauthorized" ? "unknown" : "failed";
}

/** Short, and without any word that is long enough to be a secret given by mistake. */
function textOf(text: string): string {
  const safe = text.replace(/allot-join-[\w.-]+|\w{48,}/g, "[hidden]");
  return safe.length > MAX_TEXT_CHARS
    ? `${safe.slice(0, MAX_TEXT_CHARS).replace(/\p{Cs}$/u, "")}…`
    : safe;
}
