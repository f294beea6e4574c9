import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";

const ODD_ROLE = 'a"}\\b';

let cluster: TestCluster;
let url: string;
beforeAll(async () => {
  cluster = await startTestCluster({ bus: "embedded", cpus: 2 });
  ({ url } = await cluster.json(["status"]));
  await cluster.ok(["run", "--", "true"]);
  await cluster.ok(["role", "set", "kept", "--guarantee", "mem=1G", "--limit", "cpus=1"]);
  await cluster.ok(["submit", "--role", ODD_ROLE, "--array", "1-5", "--", "sleep", "600"]);
});
afterAll(() => cluster?.close());

async function scrape(): Promise<string> {
  const authorization = `Bearer ${readFileSync(join(cluster.dir, "token"), "utf8").trim()}`;
  return (await fetch(`${url}/metrics`, { headers: { authorization } })).text();
}

test("metrics tell of the queue, waits, shares, offers, preemptions and elections", async () => {
  const seen = (line: string) =>
    until(async () => (await scrape()).split("\n").includes(line), line);
  await seen('allot_tasks{state="running"} 2');
  await cluster.ok(["run", "--interactive", "--", "true"]);
  for (const line of [
    'allot_up{service="batch"} 1',
    'allot_tasks{state="pending"} 3',
    'allot_jobs{state="succeeded"} 2',
    'allot_job_wait_seconds_bucket{le="+Inf"} 3',
    'allot_role_share_ratio{role="a\\"}\\\\b"} 1',
    'allot_role_resources_guaranteed{role="kept",resource="mem"} 1073741824',
    'allot_offers_ended_total{outcome="accepted"} 3',
    'allot_preemptions_total{way="suspend"} 1',
    "allot_elections_total 1",
  ]) {
    await seen(line);
  }
});

test("metrics tell of each service's instances", async () => {
  const job = {
    name: ODD_ROLE,
    type: "big-data",
    command: "true",
    service: true,
    cpus: 99,
    count: 3,
  };
  const id = await cluster.ok(["submit", "-"], { input: JSON.stringify(job) });
  const lines = (await scrape()).split("\n").filter((line) => line.includes(`job_id="${id}"`));
  expect(lines.map((line) => line.replace(/\{.*\}/, ""))).toEqual([
    "allot_service_instances_ready 0",
    "allot_service_instances_wanted 3",
    "allot_service_restarts_total 0",
    "allot_service_restarts_total 0",
    "allot_update_in_progress 0",
    "allot_update_stuck 0",
  ]);
});

test("the manual names every metric, and no other", async () => {
  const names = (text: string, pattern: RegExp) =>
    new Set([...text.matchAll(pattern)].map(([, name]) => name));
  const manual = readFileSync(join(ROOT, "docs/monitoring.md"), "utf8");
  expect(names(manual, /`(allot_\w+)/g)).toEqual(names(await scrape(), /^# TYPE (\S+)/gm));
});

describeWith("Prometheus's own linter", ["promtool"], () => {
  test("finds nothing wrong", async () => {
    const input = await scrape();
    const { status, stdout, stderr } = spawnSync("promtool", ["check", "metrics"], { input });
    expect([status, `${stdout}${stderr}`]).toEqual([0, ""]);
  });
});
