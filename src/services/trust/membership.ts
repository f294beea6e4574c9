/** An agent's side of joining: it trades its join file for credentials, and renews them. */
import { chmodSync, readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { AllotError } from "../../client/errors.ts";
import { Transport } from "../../client/transport.ts";
import { hashOf } from "../../gateway/access/auth.ts";
import { isLoopback } from "../../host/images/network.ts";
import { decodeText } from "../../job-file/text.ts";
import { codeOf } from "../../protocol/errors.ts";
import { type Admission, admissionSchema } from "../../protocol/joining.ts";
import { idOf } from "../../protocol/tokens.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import { ServiceError } from "../settings/options.ts";
import { endExecutors } from "../wiring/leftovers.ts";
import { type RunningService, serviceOf } from "../wiring/running-service.ts";
import { AGENT_STOP_MS } from "../wiring/stopping.ts";
import { agentKeys } from "./agent-keys.ts";
import { type Invitation, parseInvitation } from "./invitation.ts";
import {
  authoritiesOf,
  type IssuedCredentials,
  readIssuedCredentials,
  writeIssuedCredentials,
} from "./issued-credentials.ts";
import { type AgentPlace, formerCluster, requireNoExecutor, setAside } from "./moving.ts";
import { Renewals } from "./renewals.ts";

const MAX_JOIN_FILE_BYTES = 64 << 10;
/** A machine that never joined gives up after this long, as its addresses may be wrong. */
const FIRST_JOIN_MS = 30_000;
const JOIN_AGAIN_MS = 1000;
const MAX_RENEW_MS = 3_600_000;
const MAX_RENEW_AGAIN_MS = 60_000;
/** One round of the gateways. */
const PATIENCE = { retryForMs: 0, silenceMs: 5000 };

const OWN_MACHINE_ONLY = 'Other machines can join only a cluster that "allot init" made.';

interface Member extends AgentPlace {
  readonly joinFile: string;
  readonly log: Logger;
  readonly isRunning?: boolean;
}

class Revoked extends ServiceError {}

export function readJoinFile(path: string): Invitation {
  let text: string;
  try {
    if (statSync(path).size > MAX_JOIN_FILE_BYTES) throw new Error("it is far too large");
    text = decodeText(readFileSync(path), path);
  } catch (error) {
    if (codeOf(error) === "ENOENT")
      throw new ServiceError("usage", `--join-file: ${path}: no such file`);
    throw new ServiceError("usage", `--join-file: cannot read ${path}: ${messageOf(error)}`);
  }
  return parseInvitation(text, path);
}

export function tokenIdIn(joinFile: string): string {
  return idOf(hashOf(readJoinFile(joinFile).secret));
}

/** A shell's `>` leaves the file open to every user, and so to their tasks. */
function makePrivate({ joinFile, log }: Member): void {
  const { mode } = statSync(joinFile);
  if ((mode & 0o077) === 0) return;
  try {
    chmodSync(joinFile, mode & 0o700);
    log.info({ joinFile }, "made the join file private");
  } catch {
    log.warn({ joinFile }, "other users, and their tasks, may be able to read the join file");
  }
}

/** A cluster that was restored from its former one still knows it. In any other, it starts anew. */
async function admit(member: Member, transport: Transport, signal: AbortSignal) {
  const ask = async (query?: object): Promise<Admission> => {
    const body = agentKeys(member.agentDir).request;
    const request = { method: "POST", path: "/v1/join", query, body, signal } as const;
    return admissionSchema.parse(await transport.json(request));
  };
  const admission = await ask();
  const former = formerCluster(member, admission);
  if (former === undefined) return admission;
  if (member.isRunning) throw new Error(`its join file is no longer for ${former}`);
  requireNoExecutor(member, former);
  const { isKnown } = await ask({ moving: true }).catch((error: unknown) => {
    // A master of the first release cannot say.
    if (error instanceof AllotError && error.code === "invalid") return admission;
    throw error;
  });
  if (isKnown) return admission;
  const oldFolder = setAside(member);
  member.log.warn({ former, oldFolder }, "it has changed cluster, and starts as a new agent");
  return ask();
}

/** The file is read each time, so that a new token can take an old one's place. */
async function fetchCredentials(member: Member, signal: AbortSignal): Promise<IssuedCredentials> {
  const { agentDir, joinFile } = member;
  const { gateways, ca, secret } = readJoinFile(joinFile);
  const last = readIssuedCredentials(agentDir);
  const urls = [...new Set([...gateways, ...(last && last.ca === ca ? last.gateways : [])])];
  const token = idOf(hashOf(secret));
  // The cluster's word comes before the file's, which is older after a rotation.
  const trusted = last?.token === token ? authoritiesOf(last) : ca;
  const transport = new Transport({ urls, token: secret, ca: trusted }, PATIENCE);
  try {
    const admission = await admit(member, transport, signal);
    const issued = { ...admission, ca, token, untilMs: Date.now() + admission.lifetimeMs };
    writeIssuedCredentials(agentDir, issued);
    return issued;
  } catch (error) {
    if (!(error instanceof AllotError && error.code === "unauthorized")) throw error;
    const why = /^this token (expired at \S+):/.exec(error.message)?.[1] ?? "may have been revoked";
    throw new Revoked(
      "no-cluster",
      `The cluster refuses the token in ${joinFile}: it ${why}. ` +
        'Get another with "allot token create --agent".',
    );
  } finally {
    transport.close();
  }
}

/** While no master answers, the last credentials serve for as long as they last. */
async function joinCluster(member: Member, signal: AbortSignal): Promise<IssuedCredentials> {
  const { ca } = readJoinFile(member.joinFile);
  const hint = ca === undefined ? ` ${OWN_MACHINE_ONLY}` : "";
  makePrivate(member);
  const giveUpAtMs = performance.now() + FIRST_JOIN_MS;
  for (;;) {
    try {
      return await fetchCredentials(member, signal);
    } catch (error) {
      if (error instanceof ServiceError || signal.aborted) throw error;
      const last = readIssuedCredentials(member.agentDir);
      const hasJoined = last !== undefined && last.ca === ca;
      if (!hasJoined && performance.now() > giveUpAtMs) {
        throw new ServiceError("no-cluster", `Could not join: ${messageOf(error)}${hint}`);
      }
      member.log.warn({ problem: messageOf(error) }, "no master answers");
      if (hasJoined && Date.now() < last.untilMs) return last;
      await sleep(JOIN_AGAIN_MS, undefined, { signal });
    }
  }
}

/** Resolves, with the reason, if the token is revoked. Rejects when `signal` aborts. */
async function renewUntilRevoked(
  member: Member,
  first: IssuedCredentials,
  renewals: Renewals,
  signal: AbortSignal,
): Promise<ServiceError> {
  for (let issued = first; ; ) {
    const everyMs = Math.min(MAX_RENEW_MS, issued.lifetimeMs / 4);
    const dueInMs = issued.untilMs - issued.lifetimeMs + everyMs - Date.now();
    const pauseMs = Math.max(Math.min(dueInMs, everyMs), Math.min(MAX_RENEW_AGAIN_MS, everyMs / 4));
    // Machines that started together should not all come back together.
    await renewals.untilDue(issued, pauseMs * (1 - Math.random() / 4), signal);
    try {
      issued = await fetchCredentials({ ...member, isRunning: true }, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Revoked) return error;
      const until = new Date(issued.untilMs).toISOString();
      member.log.warn({ problem: messageOf(error), until }, "could not renew its credentials");
    }
  }
}

/** Runs an agent for as long as its token is good. Then it requeues its tasks, and fails. */
export async function asMember(
  member: Member,
  signalled: AbortSignal,
  start: (renewals: Renewals) => Promise<RunningService>,
): Promise<RunningService> {
  const ending = new AbortController();
  const issued = await joinCluster(member, signalled);
  const isLocal = (url: string): boolean => isLoopback(new URL(url).hostname);
  if (issued.servers.every(isLocal) && !issued.gateways.every(isLocal)) {
    member.log.warn(`The cluster's bus listens on loopback. ${OWN_MACHINE_ONLY}`);
  }
  const renewals = new Renewals(issued);
  const revoked = renewUntilRevoked(member, issued, renewals, ending.signal).catch(() => undefined);
  const agent = await start(renewals).catch((error: unknown) => {
    ending.abort();
    throw error;
  });
  const leaving = revoked.then(async (reason) => {
    if (!reason) return;
    member.log.warn("its token was revoked or has expired, so it leaves the cluster");
    const late = setTimeout(agent.close, AGENT_STOP_MS);
    // Off the bus, it cannot reach its executor or a master, and its tasks will run elsewhere.
    void renewals.untilRefused().then(agent.close);
    await agent.stop().finally(() => clearTimeout(late));
    endExecutors(member.agentDir);
    throw reason;
  });
  leaving.catch(() => {});
  return serviceOf(agent, () => {
    ending.abort();
    return leaving;
  });
}
