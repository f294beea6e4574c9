import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { layoutOf } from "../../src/host/folder/layout.ts";
import { listGenerations, readRecord } from "../../src/host/folder/roster.ts";
import { ROOT } from "../support/cluster.ts";
import { describeWith, seed, tempDir, until } from "../support/wait.ts";

/** Its folder is made in `tmp`, which every process that it starts then has in its arguments. */
function bench(args: string[]) {
  const tmp = tempDir();
  const child = spawn(process.execPath, ["--import", "tsx", "bench/main.ts", ...args], {
    cwd: ROOT,
    env: { PATH: process.env.PATH, TMPDIR: tmp },
  });
  const done = Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]).then(
    ([stdout, stderr, [code]]) => ({ stdout, stderr, code }),
  );
  onTestFinished(async () => {
    child.kill("SIGINT");
    await done;
  });
  const folder = () => readdirSync(tmp).find((name) => name.startsWith("allot-faults-"));
  return { child, done, tmp, folder: () => folder() && join(tmp, folder() ?? "") };
}

function processesNaming(path: string): string[] {
  return readdirSync("/proc").filter((pid) => {
    try {
      return ["cmdline", "environ"].some((file) =>
        readFileSync(`/proc/${pid}/${file}`, "utf8").includes(path),
      );
    } catch {
      return false;
    }
  });
}

test.each([
  [["faults", "--tasks", "many"], '--tasks must be a whole number from 1, not "many"'],
  [["faults", "--peers", "."], "Unknown option '--peers'"],
  [["nothing"], 'There is no benchmark "nothing"'],
])("%j is refused", async (args, problem) => {
  const { code, stderr } = await bench(args).done;
  expect(stderr).toContain(problem);
  expect(code).toBe(2);
});

describeWith("the fault benchmark", ["root", "ip", "nft"], () => {
  test("finds no violation under one fault of every kind", { timeout: 400_000 }, async () => {
    const run = bench([
      "faults",
      "--faults",
      "20",
      "--tasks",
      "500",
      "--seed",
      `${seed()}`,
      "--json",
    ]);
    const { code, stdout, stderr } = await run.done;
    expect(stdout, stderr).not.toBe("");
    const figures = JSON.parse(stdout);
    expect(figures.violations).toEqual([]);
    expect(code).toBe(0);
    expect(Object.values(figures.faultsByKind)).toEqual(Array(20).fill(1));
    expect(figures.outcomes.succeeded).toBeGreaterThan(250);
    expect(figures.frameworkTasks.library).toBeGreaterThan(1);
    expect(figures.frameworkTasks.mesos).toBeGreaterThan(1);
    expect(figures.startsFromSnapshots).toBeGreaterThan(0);
    expect(figures.natsLossSeconds.kill).toHaveLength(1);
    expect(processesNaming(run.tmp)).toEqual([]);
    expect(run.folder()).toBeUndefined();
  });

  test("leaves no process, cgroup or folder after Ctrl-C", async () => {
    const run = bench(["faults"]);
    const cgroups = await until(() => {
      const layout = layoutOf(join(run.folder() ?? "", "agents/agent-1"));
      return readRecord(layout, listGenerations(layout)[0] ?? 0)?.cgroups;
    }, "an executor");
    expect(processesNaming(run.tmp).length).toBeGreaterThan(5);
    run.child.kill("SIGINT");
    expect((await run.done).code).toBe(130);
    expect(processesNaming(run.tmp)).toEqual([]);
    expect(cgroups.filter(existsSync)).toEqual([]);
    expect(run.folder()).toBeUndefined();
  });
});
