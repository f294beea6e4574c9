/** What a leader has answered, its successor answers too, from its records or from a snapshot. */
import { MAX_AUDITED } from "../../../src/actors/master/audit.ts";
import { createMaster } from "../../../src/actors/master/master.ts";
import { MAX_AGENT_TOKENS } from "../../../src/actors/master/tokens.ts";
import type { Request } from "../../../src/protocol/requests.ts";
import { idOf } from "../../../src/protocol/tokens.ts";
import { type Bug, broken } from "../broken.ts";
import { cutOff, exitAll, pass, reconnect, restart } from "../events.ts";
import { REGISTRY_DISK } from "../model.ts";
import { expecting, guarantee, steady, submit } from "../requests.ts";
import type { Scenario, Scripted } from "../scenario.ts";
import { hoarder } from "../schedulers.ts";
import { GATEWAY } from "../user.ts";

const ACROSS_A_CRASH = {
  crash: { "master-1": "restarts" },
  bystanders: ["master-1"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
} as const;
const ALONE = { agents: [], schedulers: 0 };

const [TOKEN, CODE, SESSION, OTHER_SESSION, OWNER, NEXT_OWNER] = [..."abcdef"].map((digit) =>
  digit.repeat(64),
);
const credentials = steady({ type: "syncTokens" }, ({ epoch: _, ...table }) => table);

export const tokens: Scenario = {
  name: "tokens across a master's restart",
  ...ACROSS_A_CRASH,
  ...ALONE,
  requests: [
    { type: "createToken", hash: TOKEN, user: "ann", roles: [], admin: false, by: "root" },
    { type: "createSignInCode", hash: CODE, parent: idOf(TOKEN) },
    { type: "openSession", code: CODE, hash: SESSION },
    steady({ type: "openSession", code: CODE, hash: OTHER_SESSION }),
    credentials,
    { type: "closeSession", id: idOf(SESSION) },
    credentials,
    { type: "enrolOwner", hash: OWNER, user: "root", master: "master-1" },
    { type: "enrolOwner", hash: NEXT_OWNER, user: "root", master: "master-1" },
    { type: "revokeToken", id: idOf(TOKEN) },
    credentials,
  ],
  shows: ["refused (not-found)", "master read a snapshot"],
};

function audit(key: string, outcome: "unknown" | "refused" | "done"): Request {
  const about = { user: "ann", token: null, from: "here", action: "submit", target: null };
  return { type: "recordAudit", key, record: { ...about, details: null, outcome, message: null } };
}

export const auditLog: Scenario = {
  name: "the audit log across a master's restart",
  ...ACROSS_A_CRASH,
  ...ALONE,
  requests: [
    audit("first", "unknown"),
    audit("first", "refused"),
    audit("second", "done"),
    steady({ type: "listAudit", limit: 10 }),
  ],
  shows: ["master read a snapshot"],
};

const overflow: Scripted = {
  type: "event",
  says: "one refusal more than the log keeps is recorded",
  happen(move) {
    const inputs = Array.from({ length: MAX_AUDITED.refusals + 1 }, (_, at) => {
      const frame = { type: "request", id: `r${at}`, request: audit(`${at}`, "refused") };
      return { type: "frame", from: GATEWAY, frame };
    });
    move.deliver(move.model.serviceOf("master-1"), move.model.inputs(...inputs));
  },
};

export const fullAuditLog: Scenario = {
  name: "what a leader has counted and dropped",
  ...ALONE,
  setUp: [overflow, restart("master-1")],
  requests: [
    expecting({ type: "listAudit", before: 3, limit: 10 }, (log) => log.map(({ id }) => id), [2]),
    expecting({ type: "overview" }, ({ elections }) => elections, 2),
  ],
  shows: [],
  bounds: { total: 0 },
  deepBounds: { total: 0 },
};

const images = steady({ type: "listImages" });

export const settings: Scenario = {
  name: "roles, images and drains across a master's restart",
  ...ACROSS_A_CRASH,
  setUp: [submit("ann"), exitAll(0)],
  requests: [
    guarantee("bob", 1),
    steady({ type: "listRoles" }),
    { type: "addImage", name: "base", digest: "sha256:0", bytes: 1 },
    images,
    { type: "removeImage", name: "base" },
    images,
    { type: "drainAgent", name: "agent-1" },
    steady({ type: "listAgents", limit: 10 }, ([{ state }]) => state),
  ],
  shows: ["master read a snapshot"],
};

const roles = steady({ type: "listRoles" }, (all) =>
  all.map(({ name, weight, recentShare }) => [name, weight, recentShare > 0.5]),
);

export const roleHistory: Scenario = {
  name: "recent use, defaults and a removed role across a master's restart",
  ...ACROSS_A_CRASH,
  setUp: [submit("ann"), pass("master-1", 61_000), exitAll(0)],
  requests: [
    { type: "setRoleDefaults", change: { weight: 2 } },
    roles,
    { type: "removeRole", name: "ann" },
    roles,
    guarantee("ann", 1),
    roles,
  ],
  shows: ["master read a snapshot"],
};

const agentToken = (at: number, more = {}): Request => {
  const hash = at.toString(16).padStart(8, "0").repeat(8);
  return { type: "createToken", hash, user: null, roles: [], admin: false, by: "root", ...more };
};

const fillTokens: Scripted = {
  type: "event",
  says: "all the agents' tokens but one are made",
  happen(move) {
    const inputs = Array.from({ length: MAX_AGENT_TOKENS - 1 }, (_, at) => {
      const frame = { type: "request", id: `t${at}`, request: agentToken(at + 2) };
      return { type: "frame", from: GATEWAY, frame };
    });
    move.deliver(move.model.serviceOf("master-1"), move.model.inputs(...inputs));
  },
};

export const expiredTokens: Scenario = {
  name: "an expired token makes room for a new one",
  ...ALONE,
  actors: {
    // In the model, the wall clock stands still.
    master(config) {
      const real = createMaster(config);
      const step = (state, inputs, { nowMs }) => real.step(state, inputs, { nowMs, wallMs: nowMs });
      return { ...real, step };
    },
  },
  setUp: [
    agentToken(0, { expiresInMs: 1000 }),
    pass("master-1", 2000),
    fillTokens,
    agentToken(1),
    restart("master-1"),
  ],
  requests: [expecting({ type: "listTokens" }, (all) => all.length, MAX_AGENT_TOKENS)],
  shows: [],
  bounds: { total: 0 },
  deepBounds: { total: 0 },
};

/** As a restore does, while no master has the registry open. */
const putOnHold: Scripted = {
  type: "event",
  says: "the token is put on hold",
  happen({ model, world }) {
    const disk = world.disks[REGISTRY_DISK].value;
    const { record } = disk.records.findLast(({ value }) => value.record.table === "tokens").value;
    const held = {
      type: "store",
      record: { ...record, value: { ...record.value, isOnHold: true } },
    };
    world.disks[REGISTRY_DISK] = model.pool.of({
      ...disk,
      records: [...disk.records, model.pool.of(held)],
    });
  },
};

const isHeld = steady({ type: "listAgents", limit: 10 }, ([{ state }]) => state === "on-hold");

export const tokenHolds: Scenario = {
  name: "a token on hold across a master's restart",
  ...ACROSS_A_CRASH,
  schedulers: 0,
  setUp: [
    { type: "createToken", hash: TOKEN, user: null, roles: [], admin: false, by: "root" },
    putOnHold,
    restart("master-1"),
  ],
  requests: [
    { type: "noteJoin", agent: "agent-1", token: idOf(TOKEN) },
    isHeld,
    { type: "releaseTokens" },
    isHeld,
    credentials,
  ],
  shows: ["master read a snapshot"],
};

/** Neither hears of its removal. The agent is refused when it calls again. */
export const removals: Scenario = {
  name: "removals across a master's restart",
  ...ACROSS_A_CRASH,
  schedulers: 0,
  frameworks: { hoarder },
  setUp: [cutOff("agent-1"), { type: "removeAgent", name: "agent-1" }],
  requests: [
    cutOff("hoarder"),
    { type: "removeFramework", id: "hoarder" },
    steady({ type: "listFrameworks" }),
    reconnect("agent-1"),
    steady({ type: "listAgents", limit: 10 }),
  ],
  shows: ["dismissed", "master read a snapshot"],
};

export const BUGS: readonly Bug[] = [
  {
    name: "a master whose snapshot leaves out the sessions",
    scenario: tokens,
    change: {
      actors: broken("master", { beforeSnapshot: ({ lead }) => lead.registry.sessions.clear() }),
    },
    breaks: "what was answered stays true",
    says: /replaces its records with a snapshot.*master-1 is killed.*on another path/s,
  },
];
