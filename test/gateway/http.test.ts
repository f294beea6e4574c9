import { describe, expect, test } from "vitest";
import { MAX_INPUT_BYTES } from "../../src/api/wire.ts";
import { EventHub, MAX_UNSENT_JOBS } from "../../src/gateway/cluster/events.ts";
import { MAX_BODY_BYTES } from "../../src/gateway/http/input.ts";
import { MAX_JOB_BYTES } from "../../src/job-file/job.ts";
import { address, GATEWAYS } from "../../src/protocol/address.ts";
import { encodeFrame } from "../../src/protocol/codec.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { until } from "../support/wait.ts";
import { collect, jobView, stage } from "./stage.ts";

const announce = (bus, jobs) =>
  bus.publish(GATEWAYS, address("framework", "batch", "1"), encodeFrame({ type: "events", jobs }));

describe("permissions", () => {
  test("`last` is resolved once, so the job that was checked is the one acted on", async () => {
    const { http, sent } = await stage({ showJob: () => jobView({ id: "7" }) });
    await http("POST", "/v1/jobs/last/cancel", { token: "ann-token" });
    expect(sent("cancelJob")).toEqual([{ type: "cancelJob", user: "ann", job: "7" }]);
  });
});

describe("bad input", () => {
  test.for([
    ["POST", "/v1/jobs", "", 400, "not JSON"],
    ["POST", "/v1/jobs", "[]", 400, "a job must be a map"],
    ["POST", "/v1/jobs", Buffer.from('{"command":"\xe9"}', "latin1"), 400, "UTF-8"],
    ["POST", "/v1/jobs", '{"command":"x","cpu":1}', 400, 'nearest known one is "cpus"'],
    ["POST", "/v1/plan", '{"command":"x","mem":5}', 400, "mem: "],
    ["POST", "/v1/jobs?stdin", '{"command":"x","count":2}', 400, "a job of one task"],
    ["POST", "/v1/jobs?rows=24", '{"command":"x"}', 400, "both rows and columns"],
    ["POST", "/v1/jobs?rows=1&columns=1", '{"command":"x","stdout":"f"}', 400, "terminal's output"],
    ["POST", "/v1/jobs", '{"command":"x","stdin":{}}', 400, "unknown key"],
    ["POST", "/v1/jobs/1/scale", '{"component":"a","count":-1}', 400, "count: "],
    ["POST", "/v1/jobs/1/input", Buffer.alloc(MAX_INPUT_BYTES + 1), 413, "limit"],
    ["GET", "/v1/jobs/1?wait=30", undefined, 400, "wait: "],
    ["GET", "/v1/jobs?limit=0", undefined, 400, "limit: "],
    ["GET", "/v1/jobs?state=done", undefined, 400, "state: "],
    ["GET", "/v1/jobs?user=a&user=b", undefined, 400, "given twice"],
    ["GET", "/v1/status?verbose", undefined, 400, 'unknown key "verbose"'],
    ["GET", "/v1/jobs/1/logs?tail=-1", undefined, 400, "tail: "],
    ["PATCH", "/v1/jobs/1", "{}", 400, "nothing to change"],
    ["PATCH", "/v1/jobs/1", '{"timeLimit":"0"}', 400, "timeLimit: "],
    ["POST", "/v1/jobs/1/cancel", '{"force":true}', 400, 'unknown key "force"'],
    ["PATCH", "/v1/roles/a", '{"weight":0}', 400, "weight: "],
    ["PATCH", "/v1/roles/a", '{"limit":{"mem":8}}', 400, "limit: mem: "],
    ["PATCH", "/v1/roles/a", '{"limit":{"constructor":1}}', 400, "cannot be a name"],
    ["PATCH", "/v1/roles/a%20b", "{}", 400, "no space"],
    ["GET", "/v2/jobs", undefined, 404, "no route"],
  ])("%s %s, case %#", async ([method, path, body, status, words]) => {
    const response = await (await stage()).http(method, path, { body });
    expect(response.status).toBe(status);
    expect((await response.json()).error.message).toContain(words);
  });

  test("a body over its limit gets 413, with or without a length", async () => {
    const { api, http, sent } = await stage();
    await expect(api.submit({ command: "x".repeat(MAX_JOB_BYTES) })).rejects.toMatchObject({
      code: "invalid",
      message: "the request is over the limit of 16 MiB",
    });
    const body = new Blob([Buffer.alloc(MAX_BODY_BYTES + 1)]).stream();
    expect((await http("PATCH", "/v1/roles/a", { body, duplex: "half" })).status).toBe(413);
    expect([...sent("submit"), ...sent("setRole")]).toEqual([]);
  });

  test("streams past the limit get 429, and hanging up makes room", async () => {
    const { http } = await stage({}, { limits: { streams: 1 } });
    const first = await http("GET", "/v1/events");
    expect((await http("GET", "/v1/events")).status).toBe(429);
    expect((await http("GET", "/healthz")).status).toBe(200);
    await first.body.cancel();
    await until(async () => (await http("GET", "/v1/events")).ok, "room for a stream");
  });
});

describe("translation", () => {
  test("a role's name stays text, and its settings become the protocol's units", async () => {
    const { api, sent } = await stage({ setRole: () => ({ warnings: [] }) });
    const name = "é/../%41?#";
    await api.setRole(name, {
      limit: { cpu: "0.5", mem: "2G" },
      guarantee: null,
      reclaimAfter: "1m",
    });
    const change = {
      limit: { cpus: 500, mem: 2_048_000 },
      guarantee: null,
      reclaimAfterMs: 60_000,
    };
    expect(sent("setRole")).toEqual([{ type: "setRole", name, change }]);
  });

  test("a wait longer than the protocol's is made of several, for one job", async () => {
    const { http, sent } = await stage({ showJob: () => jobView({ id: "7" }) });
    await http("GET", "/v1/jobs/last?wait=90s");
    expect(sent("showJob")).toMatchObject([
      { job: "last", waitMs: 60_000 },
      { job: "7", waitMs: 30_000 },
    ]);
  });

  test("a pending job with nothing in its way is said to be starting", async () => {
    const { api } = await stage({
      showJob: () => jobView({ state: "pending" }),
      whyJob: () => ({ reasons: [], demands: [] }),
    });
    expect((await api.why("1")).reasons).toMatchObject([{ code: "starting" }]);
  });

  test("lists are read to their end, a page at a time", async () => {
    const ids = Array.from({ length: 2000 }, (_, at) => String(2000 - at));
    const { api } = await stage({
      listJobs: ({ before, limit }) =>
        ids
          .slice(ids.indexOf(before) + 1)
          .slice(0, limit)
          .map((id) => ({ id })),
    });
    expect((await collect(api.listJobs())).map(({ id }) => id)).toEqual(ids);
    expect(await collect(api.listJobs({ limit: 1001 }))).toHaveLength(1001);
  });

  test("a trace has a row for each task that ran, and one for a gang", async () => {
    const at = (seconds) => new Date(Date.UTC(2026, 0, 1, 0, 0, seconds)).toISOString();
    const past = (id, user, fields) => ({
      ...jobView({ id, user, state: "failed", submittedAt: at(Number(id)), startedAt: at(10) }),
      components: [{ ...jobView({}, 2).components[0], ...fields }],
    });
    const ran = { component: "main", startedAt: at(10), endedAt: at(70), state: "succeeded" };
    const { api } = await stage({
      status: () => ({ total: { cpus: 8 } }),
      listJobs: () => [
        jobView({ id: "3" }),
        past("2", "bob", { gang: true, resources: { cpus: 2, mem: 2 }, timeLimitMs: 90_000 }),
        past("1", "ann", { resources: { cpus: 0.5 } }),
      ],
      listTasks: ({ job, cursor }) => {
        if (job === "2") return { tasks: [ran, ran], cursor: null };
        if (cursor === undefined) return { tasks: [ran], cursor: 1 };
        return {
          tasks: [
            { ...ran, state: "lost" },
            { ...ran, startedAt: null },
          ],
          cursor: null,
        };
      },
    });
    const lines = Buffer.concat(await collect(api.exportJobs()))
      .toString()
      .trim()
      .split("\n");
    expect(lines).toContain("; MaxProcs: 8");
    expect(lines.filter((line) => !line.startsWith(";"))).toEqual([
      "1 0 9 60 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1",
      "2 0 9 60 1 -1 -1 1 -1 -1 0 1 1 -1 -1 -1 -1 -1",
      "3 1 8 60 4 -1 -1 4 90 1024 1 2 1 -1 -1 -1 -1 -1",
    ]);
  });

  test("every reference in openapi.json resolves", async () => {
    const text = await (await (await stage()).http("GET", "/v1/openapi.json")).text();
    const named = Object.keys(JSON.parse(text).components.schemas);
    const used = new Set([...text.matchAll(/"\$ref":"(.*?)"/g)].map(([, ref]) => ref));
    expect(used).toEqual(new Set(named.map((name) => `#/components/schemas/${name}`)));
  });

  test("the process keeps its own Request and Response", async () => {
    const response = await (await stage()).http("GET", "/healthz");
    expect(response.constructor).toBe(globalThis.Response);
  });
});

describe("events", () => {
  test("a change reaches a listener, with users' text inside its data", async () => {
    const { http, bus } = await stage();
    const response = await http("GET", "/v1/events");
    const job = { id: "1", name: "a\n\nevent: b" };
    announce(bus, [job]);
    let text = "";
    for await (const chunk of response.body) {
      text += Buffer.from(chunk);
      if (text.includes("}\n\n")) break;
    }
    expect(text).toBe(`: open\n\nevent: job\ndata: ${JSON.stringify(job)}\n\n`);
  });

  test("a slow listener gets the latest state, and past the limit an overflow", async () => {
    const bus = memoryBus();
    const events = new EventHub(bus).stream(new AbortController().signal, { admin: true });
    await events.next();
    for (const state of ["running", "failed"]) announce(bus, [{ id: "1", state }]);
    expect((await events.next()).value).toBe('event: job\ndata: {"id":"1","state":"failed"}\n\n');
    announce(
      bus,
      Array.from({ length: MAX_UNSENT_JOBS + 1 }, (_, id) => ({ id: String(id) })),
    );
    expect((await events.next()).value).toBe("event: overflow\ndata: {}\n\n");
  });
});
