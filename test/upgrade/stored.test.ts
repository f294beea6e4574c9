/** What the release stored opens, whole. make-fixtures.ts says how it was written. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pack } from "../../src/protocol/codec.ts";
import { jobSchema } from "../../src/protocol/views.ts";
import { fileJournal, readFileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { encodeEntry } from "../../src/runtime/shell/records.ts";
import { formatInvitation, parseInvitation } from "../../src/services/trust/invitation.ts";
import { folderForTest, type TestCluster } from "../support/cluster.ts";
import { filesWith } from "../support/search.ts";
import { until } from "../support/wait.ts";
import {
  agentFlags,
  BUSES,
  expected,
  restoreBackup,
  unpackFolder,
  upWithoutRoom,
} from "./fixtures.ts";
import { type Http, httpOf, list, outputOf, storedState } from "./visible.ts";
import { SMALL } from "./workload.ts";

/** Leaves out what depends on when, where and by whom it is opened. */
function comparable(state, writtenAt: string, wasRunning: boolean) {
  const isLater = (value) => /^\d{4}-\d\d-\d\dT/.test(value) && value > writtenAt;
  const copy = JSON.parse(JSON.stringify(state), (_, value) =>
    typeof value === "string" && isLater(value) ? "after it was opened" : value,
  );
  copy.agents = copy.agents.filter(({ state }) => state !== "active");
  copy.tokens = Object.values(copy.tokens).filter(({ kind }) => kind !== "owner");
  if (wasRunning) {
    // What was running counts as having held its CPUs until now.
    for (const row of [...copy.usageByUser.rows, ...copy.usageByRole.rows]) {
      if (row.name === "root") row.cpuHours.allocated = undefined;
    }
    // That is said only once its agent has been silent for 10 s.
    for (const { tasks } of Object.values<{ tasks }>(copy.jobs))
      for (const task of tasks) if (task.reason === "agent-unreachable") task.reason = null;
    copy.trace = copy.trace.replace(/^(\d+ \d+ \d+) \d+/gm, "$1");
  }
  return copy;
}

/**
 * Four components ran on the agent that is being drained, and the release left them there. Now each
 * asks for a place to move to, in which nothing starts until its instance is known to have ended.
 */
function expectSuccessors({ frameworks, roles }): void {
  roles.find(({ name }) => name === "root").waiting += 4;
  frameworks.find(({ id }) => id === "apps").waiting += 4;
}

const WAITING_OUTPUT = {
  waiting: "waited\n",
  dependent: "after\n",
  "waiting-array": "1\n3\n5\n",
  "waiting-gang": "",
  "waiting-script": "script\n",
  "waiting-app": "placed\n",
};

async function runs(http: Http, job: string, count: number): Promise<void> {
  const running = async () =>
    (await list(http, `/jobs/${job}/tasks`)).filter(({ state }) => state === "running");
  await until(async () => (await running()).length === count, `${count} tasks of job ${job}`);
}

async function carriesOn(cluster: TestCluster, { jobs, secrets }, round: number): Promise<void> {
  const http = httpOf(cluster, secrets.admin);
  await http("PATCH", `/roles/held-${round}`, { limit: null });
  // It ends only if it finds its checkpoint.
  await cluster.ok(["wait", jobs.checkpointed, "--timeout", "60s"]);
  for (const [name, stdout] of Object.entries(WAITING_OUTPUT)) {
    const id = jobs[name];
    expect(await http("GET", `/jobs/${id}?wait=60s`), name).toMatchObject({ state: "succeeded" });
    expect(await http("GET", `/jobs/${id}/logs?stream=stdout`), name).toEqual(stdout);
  }
  await runs(http, jobs["running-retried"], 1);
  await runs(http, jobs["app-updated"], 2);
  await runs(http, jobs["app-partly-failed"], 1);
  await runs(http, jobs["app-scaled"], 2);
  await http("POST", `/jobs/${jobs["app-scaled"]}/scale`, { component: "pool", count: 1 });
  await runs(http, jobs["app-scaled"], 1);

  for (const name of ["failed", "app-failed"]) {
    await http("POST", `/jobs/${jobs[name]}/retry`, {});
    await http("GET", `/jobs/${jobs[name]}?wait=60s`);
    const [{ attempts, state }] = await list(http, `/jobs/${jobs[name]}/tasks`);
    expect([state, attempts > 2], name).toEqual(["failed", true]);
  }

  const name = `after-any-${round}`;
  const again = { name, ...SMALL, command: "true", afterAny: [jobs.failed] };
  const repeated = await http("POST", "/jobs", again, { "idempotency-key": name });
  expect(repeated.id).toBe(jobs["after-any"]);
  const auto = { name: `app-auto-${round}`, type: "auto", ...SMALL, command: "true" };
  const { id } = await http("POST", "/jobs", auto);
  expect(await http("GET", `/jobs/${id}?wait=60s`)).toMatchObject({ type: "transactional" });

  expect(await httpOf(cluster, secrets.user)("GET", "/status")).toMatchObject({ user: "daemon" });
  await expect(httpOf(cluster, secrets.revoked)("GET", "/status")).rejects.toThrow("401");
}

/** The join file names the port that the gateway had then. */
async function joins(cluster: TestCluster, text: string): Promise<void> {
  const invitation = parseInvitation(text, "the join file");
  expect(formatInvitation(invitation)).toBe(text.trim());
  writeFileSync(
    join(cluster.cwd, "join"),
    formatInvitation({ ...invitation, gateways: cluster.urls }),
  );
  const env = { ALLOT_DIR: join(cluster.root, "joined") };
  cluster.start(["agent", "start", "--name", "joined", "--join-file", "join"], { env });
  const hasJoined = async () =>
    (await list(httpOf(cluster), "/agents")).some(({ name }) => name === "joined");
  await until(hasJoined, "an agent to join");
  await cluster.ok(["down"], { env });
}

describe.each(BUSES)("written by the release on %s", (bus) => {
  test.for(["folder", "backup"])("a %s shows the same, and its work goes on", async (kind) => {
    const { rounds, writtenAt, output, [kind]: shown } = expected(bus);
    if (kind === "folder" && bus === "nats") expectSuccessors(shown);
    const wasRunning = kind === "backup" || bus === "nats";
    const cluster = folderForTest();
    await (kind === "folder" ? unpackFolder : restoreBackup)(cluster, bus);
    const plain = () => filesWith(join(cluster.dir, bus === "nats" ? "nats" : "journals"), "WORD");
    if (kind === "folder") expect(plain()).not.toEqual([]);
    await upWithoutRoom(cluster);
    if (kind === "folder") expect(plain(), "variables in plain text").toEqual([]);
    const held = kind === "backup" ? ["job", "token"] : [];
    for (const what of held)
      expect(await cluster.ok([what, "release", "--all"])).toMatch(/released [1-9]|is released/);
    const look = async () => {
      const state = await storedState(httpOf(cluster, rounds[1].secrets.admin));
      // The newest entries are those of the releases.
      return { ...state, audit: state.audit.slice(held.length) };
    };
    // Views gain fields. Every list must still have just the release's items.
    await expect
      .poll(async () => comparable(await look(), writtenAt, wasRunning), { timeout: 30_000 })
      .toMatchObject(comparable(shown, writtenAt, wasRunning));

    // A finished job is stored as it is shown, so a field that today's view needs must be in that.
    for (const job of await list(httpOf(cluster), "/jobs"))
      expect(jobSchema.parse(job)).toEqual(job);

    // This start reads what today's code has written on top.
    await cluster.ok(["down"]);
    await cluster.ok(["up", "--agents", "2", ...agentFlags()]);
    if (kind === "folder") {
      expect(await outputOf(httpOf(cluster), Object.keys(output))).toEqual(output);
    }
    await Promise.all(rounds.map((round, at) => carriesOn(cluster, round, at + 1)));
    if (kind === "folder" && bus === "nats") await joins(cluster, rounds[1].secrets.invitation);
  });
});

test.for(["journals/registry", "journals/batch", "agents/agent-1/journal"])(
  "a record of a newer format in %s stops the start, and nothing is lost",
  async (journal) => {
    const cluster = folderForTest();
    unpackFolder(cluster, "embedded");
    const path = join(cluster.dir, journal);
    const { term } = await readFileJournal(path);
    const { writer } = await fileJournal(path).open(term);
    await writer.append(encodeEntry([pack([{ version: 99 }])]));
    await writer.close();
    const before = await readFileJournal(path);

    const { code, stderr } = await cluster.run(["up"]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/has format 99.*upgrade allot/)]);
    expect(await readFileJournal(path)).toEqual({ ...before, term: expect.any(Number) });
  },
);
