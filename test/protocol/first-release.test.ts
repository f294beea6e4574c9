import { expect, onTestFinished, test } from "vitest";
import { clusterFor } from "../../src/gateway/cluster/cluster.ts";
import { planJob } from "../../src/gateway/cluster/explain.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { partsOf } from "../../src/protocol/adapt.ts";
import { address, BATCH, LEADER } from "../../src/protocol/address.ts";
import { extra, MARKS, needs } from "../../src/protocol/capabilities.ts";
import { requestSchema } from "../../src/protocol/requests.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { createRequester } from "../../src/runtime/requests.ts";
import { joinBus } from "../../src/services/process/bus.ts";
import { runningServices, waitForExit } from "../../src/services/state/processes.ts";
import { folderForTest } from "../support/cluster.ts";
import { describeWithRelease, releaseBin } from "../support/release.ts";
import { until } from "../support/wait.ts";
import { pretendCwdIsNew } from "./support.ts";

pretendCwdIsNew();
const requestOf = (type) => requestSchema.options.find(({ shape }) => shape.type.value === type);
const pretend = (schema, mark) => MARKS.set(schema, MARKS.get(mark("capabilities", schema)));
pretend(requestOf("readLog"), needs);
pretend(partsOf(requestOf("listAgents")).after, extra);

const tooOld = (who) => ({
  refusal: {
    code: "conflict",
    message: expect.stringMatching(`^the ${who} is too old to .*upgrade`),
  },
});

describeWithRelease("beside the first release", () => {
  test("what is new is refused by its services, and kept from its agents and executors", async () => {
    const cluster = folderForTest();
    cluster.bin = releaseBin();
    await cluster.ok(["up", "--cpus", "2"]);
    const joined = await joinBus(cluster.dir, "test");
    onTestFinished(() => joined.close());
    const requester = createRequester(joined.bus, address("gateway", "test", "1"));
    const ask = (to, request) => requester.request(to, request, { timeoutMs: 30_000 });
    const resources = fromQuantities({ cpus: 1 });
    const demands = [{ id: "d", role: "r", resources, count: 1, needs: ["capabilities"] }];
    const explain = () => ask(LEADER, { type: "explain", framework: "batch", demands });
    const agents = () => ask(LEADER, { type: "listAgents", limit: 9, after: "z" });

    const spec = parseJob({ command: ["true"], cwd: "/" });
    expect(await ask(BATCH, { type: "submit", user: "u", key: "k", spec })).toEqual(
      tooOld("scheduler"),
    );
    expect(await ask(BATCH, { type: "listJobs", limit: 9 })).toEqual({ result: [] });
    const caller = { user: "u", admin: true, roles: [], token: "" };
    const gateway = clusterFor(
      { requester, owners: new Map() },
      caller,
      new AbortController().signal,
    );
    const waiting = {
      reasons: [],
      demands: [{ component: "c", demand: demands[0], indices: [0] }],
    };
    expect(
      await planJob({ ...gateway, batch: async () => waiting as never }, "u", spec),
    ).toMatchObject({
      impossible: true,
      reasons: [{ code: "too-old", message: tooOld("master").refusal.message }],
    });
    const [{ id }] = await cluster.json(["agent", "list"]);
    const log = { framework: "batch", task: "1", stream: "stdout", offset: 0, maxBytes: 1 };
    expect(await ask(address("logs", id), { type: "readLog", ...log })).toEqual(tooOld("agent"));
    expect(await agents()).toMatchObject({ result: [{ id }] });

    async function upgrade(kind) {
      const old = runningServices(cluster.dir).filter((service) => service.kind === kind);
      for (const { pid } of old) process.kill(pid, "SIGTERM");
      await waitForExit(old, 60_000);
      cluster.bin = undefined;
      await cluster.ok(["up"]);
      expect(await cluster.ok(["run", "--", "echo", kind])).toBe(kind);
    }
    const waitsFor = (words) => ({
      result: [{ reasons: [{ code: "too-old", message: expect.stringContaining(words) }] }],
    });
    await upgrade("master");
    expect(await explain()).toMatchObject(waitsFor("agent-1 is too old to"));
    expect(await agents()).toEqual({ result: [] });
    expect(await ask(LEADER, { type: "status", deep: true })).toMatchObject({
      refusal: { code: "invalid" },
    });
    // An idle executor would be replaced.
    const job = await cluster.ok(["submit", "--cpus", "0.1", "--", "sleep", "600"]);
    await until(async () => (await cluster.json(["job", "show", job])).counts.running, "a task");
    await upgrade("agent");
    expect(await explain()).toMatchObject(waitsFor("agent-1 is running an executor too old to"));
    await cluster.ok(["cancel", job]);
    await until(async () => (await explain()).result[0].placements.length, "a new executor");
    expect(cluster.logs(1000)).not.toMatch(/a message was refused|dropped a bad message/);
  });
});
