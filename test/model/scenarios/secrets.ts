/** What a scheduler has answered of secrets and sharing, its successor answers too. */
import { parseJob } from "../../../src/job-file/job.ts";
import { type Bug, broken } from "../broken.ts";
import { about, cancel, expecting, submit } from "../requests.ts";
import type { Scenario } from "../scenario.ts";

const ACROSS_A_CRASH = {
  agents: [],
  settings: { frameworkSilenceMs: 1000 },
  crash: { "batch-1": "restarts" },
  bystanders: ["batch-1"],
  shows: ["batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
} as const;

const secret = { owner: { kind: "user", name: "bob" }, name: "pw", user: "bob" } as const;
const set = (key: string) => ({ type: "setSecret", ...secret, key, value: key }) as const;
const remove = { type: "removeSecret", ...secret, key: "remove" } as const;
const listed = (count: number) =>
  expecting({ type: "listSecrets", ofUser: "bob", ofRoles: [] }, ({ length }) => length, count);

/** Job 2 is cancelled with job 1, loses its secret, and comes back when that is retried. */
export const secretsAcrossRestart: Scenario = {
  name: "secrets across a scheduler's restart",
  ...ACROSS_A_CRASH,
  setUp: [
    set("first"),
    { ...submit("bob"), key: "parent" },
    submit("bob", { after: 1, secrets: { PW: "pw" } }),
    cancel("bob", 1),
  ],
  requests: [
    remove,
    listed(0),
    { type: "retryJob", ...about("bob", 1), key: "again", indices: [0] },
    set("second"),
    listed(1),
    expecting({ type: "showJob", ...about("bob", 2) }, ({ onHold }) => onHold, true),
    cancel("bob", 1),
  ],
};

const service = { type: "big-data", command: ["run"], hold: true } as const;

export const sharingAcrossRestart: Scenario = {
  name: "the end of a job's sharing across a scheduler's restart",
  ...ACROSS_A_CRASH,
  setUp: [submit("ann", { ...service, shared: true })],
  requests: [
    { type: "updateJob", ...about("ann", 1), spec: parseJob({ ...service, shared: false }) },
    expecting({ type: "showJob", ...about("ann", 1) }, ({ shared }) => shared === true, false),
    cancel("ann", 1),
  ],
};

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler whose snapshot leaves out the secrets",
    scenario: secretsAcrossRestart,
    change: {
      actors: broken("batch", {
        beforeSnapshot: ({ scheduler }) => scheduler.table.secrets.all.clear(),
      }),
    },
    breaks: "what was answered stays true",
    says: /with a snapshot.*batch-1 is killed/s,
  },
];
