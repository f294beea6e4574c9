import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Api } from "../../src/client/api.ts";
import { localProcesses } from "../../src/services/local/local.ts";
import type { TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

/** Polling through the command line would take the processor from the cluster. */
export function apiOf(cluster: TestCluster): Api {
  const { urls } = JSON.parse(readFileSync(join(cluster.dir, "cluster.json"), "utf8"));
  const api = new Api({ urls, token: cluster.token });
  onTestFinished(() => api.close());
  return api;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}

export function isAlive(pid: number): boolean {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export function pidOf(cluster: TestCluster, kind: string, name?: string): number {
  const found = localProcesses(cluster.dir).find(
    (process) => process.kind === kind && (name === undefined || process.name === name),
  );
  if (!found) throw new Error(`no ${kind} ${name ?? ""} is running`);
  return found.pid;
}

export async function kill9(cluster: TestCluster, ...pids: number[]): Promise<void> {
  for (const pid of pids) process.kill(pid, "SIGKILL");
  await until(
    () => !localProcesses(cluster.dir).some(({ pid }) => pids.includes(pid)),
    "the killed processes to end",
  );
}

export function lines(cluster: TestCluster, file: string): string[] {
  const path = join(cluster.cwd, file);
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean) : [];
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/**
 * A job whose tasks record their own start, and then run until the gate opens. `after` is shell
 * text that runs then.
 */
export async function gatedJob(cluster: TestCluster, flags: string[], after = "true") {
  const script =
    'echo "$ALLOT_TASK_INDEX $$" >> "started-$ALLOT_JOB_ID"; ' +
    `until [ -e "gate-$ALLOT_JOB_ID" ]; do sleep 0.1; done; ${after}`;
  const id = await cluster.ok(["submit", ...flags, "--", "sh", "-c", script]);
  const starts = () => lines(cluster, `started-${id}`).map((line) => line.split(" ").map(Number));
  return {
    id,
    /** An index for each start, in rising order. */
    indices: () =>
      starts()
        .map(([index]) => index)
        .sort((a, b) => a - b),
    pids: () => starts().map(([, pid]) => pid),
    started: (count: number) => until(() => starts().length >= count, `${count} tasks to start`),
    open: () => writeFileSync(join(cluster.cwd, `gate-${id}`), ""),
  };
}

export async function expectSuccess(cluster: TestCluster, ...jobs: string[]): Promise<void> {
  await cluster.ok(["wait", ...jobs, "--timeout", "90s"]);
}

/** The job's tasks succeeded, and by their own record each started once. */
export async function expectRanOnce(
  cluster: TestCluster,
  job: Awaited<ReturnType<typeof gatedJob>>,
  count: number,
): Promise<void> {
  await expectSuccess(cluster, job.id);
  expect(job.indices()).toEqual(range(count));
}
