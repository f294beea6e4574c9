/** What each NATS user may send and hear. A frame's subject is `allot.TO.FROM`. */
import { BUILT_IN_FRAMEWORKS, CHECK_INS, toToken } from "../../protocol/address.ts";

/** `owner` is whoever holds the cluster's secret and acts on all of it, as `allot up` does. */
export type BusUser =
  { readonly kind: "owner" | "master" | "batch" } | { readonly kind: "agent"; readonly id: string };

interface Subjects {
  readonly allow: readonly string[];
  readonly deny?: readonly string[];
}

interface Permissions {
  readonly pub: Subjects;
  readonly sub: Subjects;
}

const ANYONE = "*.*.*";
const EVERYONE = "all._._";
const BUILT_INS = BUILT_IN_FRAMEWORKS.map((name) => `framework.${name}.*`);
/** All that runs on an agent's machine is named by the agent's id. */
const AGENT_SERVICES = ["logs", "input", "monitor"];

const frames = (from: string, to: string): string => `allot.${to}.${from}`;
const heardAt = (to: string): string => frames(ANYONE, to);

export function nameOfUser(user: BusUser): string {
  return user.kind === "agent" ? `agent-${toToken(user.id)}` : user.kind;
}

/** Where JetStream's answers go, which hold what was stored. */
export function inboxOf(user: BusUser): string {
  return `_INBOX.${nameOfUser(user)}`;
}

function stream(name: string, subject: string): string[] {
  const calls = ["STREAM.CREATE", "STREAM.INFO", "STREAM.PURGE", "STREAM.MSG.GET", "DIRECT.GET"];
  return [subject, "$JS.API.INFO", ...calls.map((call) => `$JS.API.${call}.${name}`)];
}

function journal(name: string): string[] {
  const stepDown = `$JS.API.STREAM.LEADER.STEPDOWN.allot_journal_${name}`;
  return [...stream(`allot_journal_${name}`, `allot-journal.${name}`), stepDown];
}

/** With its gateway, which relays users' frameworks. */
function master(inbox: string): Permissions {
  const own = ["master.*.*", "gateway.*.*", "framework.*.*"];
  return {
    pub: {
      allow: [
        ...own.map((from) => frames(from, ANYONE)),
        ...journal("registry"),
        // Which servers answer, for `status`.
        "$SYS.REQ.ACCOUNT.PING.STATZ",
        ...stream("KV_allot_lease", "$KV.allot_lease.*"),
      ],
      deny: BUILT_INS.map((from) => frames(from, ANYONE)),
    },
    sub: { allow: [...[...own, EVERYONE].map(heardAt), inbox], deny: BUILT_INS.map(heardAt) },
  };
}

/** It speaks for applications too, and closes the journal that they had in version 1. */
function batch(inbox: string): Permissions {
  return {
    pub: {
      allow: [
        ...BUILT_INS.map((own) => frames(own, ANYONE)),
        ...BUILT_IN_FRAMEWORKS.flatMap(journal),
      ],
    },
    sub: { allow: [...[...BUILT_INS, EVERYONE].map(heardAt), inbox] },
  };
}

/**
 * No JetStream call at all: the server sends its answer to any subject that the caller names, and
 * so would write to a journal, or to a master, on the caller's behalf.
 */
function agent(agentId: string): Permissions {
  const own = (kind: string): string => `${kind}.${toToken(agentId)}.*`;
  const kinds = ["agent", "executor", "images", "tunnel", "worker", ...AGENT_SERVICES];
  return {
    pub: {
      allow: [
        frames(own("agent"), "master.*.*"),
        frames(own("agent"), own("executor")),
        frames(own("executor"), own("agent")),
        frames(own("executor"), CHECK_INS),
        frames(own("images"), "images.*.*"),
        ...AGENT_SERVICES.map((kind) => frames(own(kind), "gateway.*.*")),
        frames(own("monitor"), "framework.apps.*"),
        frames(own("worker"), "framework.*.*"),
        frames(own("tunnel"), "gateway._.tunnels"),
      ],
    },
    sub: { allow: [...kinds.map(own), "images._._", "worker._.*", EVERYONE].map(heardAt) },
  };
}

export function busPermissions(user: BusUser): Permissions {
  const inbox = `${inboxOf(user)}.>`;
  switch (user.kind) {
    case "owner":
      return { pub: { allow: [">"] }, sub: { allow: [">"] } };
    case "master":
      return master(inbox);
    case "agent":
      return agent(user.id);
    case "batch":
      return batch(inbox);
  }
}

/**
 * Blobs are in a NATS account of their own, from which no message can leave. Executors do not log
 * in to it, but ask a master: see gateway/store/rights.ts, and gateway/routes/join.ts for the exception.
 */
export function blobPermissions(user: BusUser): Permissions {
  if (user.kind === "owner") return busPermissions(user);
  const bucket = "OBJ_allot_blobs";
  const reading = [`$JS.API.CONSUMER.*.${bucket}`, `$JS.API.CONSUMER.*.${bucket}.>`, "$JS.FC.>"];
  return {
    pub: { allow: [...stream(bucket, "$O.allot_blobs.>"), ...reading] },
    sub: { allow: [`${inboxOf(user)}.>`] },
  };
}
