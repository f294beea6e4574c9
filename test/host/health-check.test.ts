import { readFileSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { withHealthCheck } from "../../src/host/agent/health-check.ts";
import { isAlive } from "../cluster/support.ts";
import { tempDir, until } from "../support/wait.ts";

/** What it has said so far, after its first word. */
function checking(command: string, timeoutMs = 60_000): (string | null)[] {
  const problems = [];
  const bare = { attach() {}, perform() {}, async close() {} };
  const host = withHealthCheck(bare, { command, name: "n1", timing: { everyMs: 20, timeoutMs } });
  onTestFinished(() => host.close());
  host.attach(({ problem }) => problems.push(problem));
  host.perform({ type: "watchExecutor", generation: 0 });
  expect(problems.splice(0)).toEqual(["its health check has yet to pass"]);
  return problems;
}

test.each([
  ["echo fine", null],
  ['printf "\\n  fan of $ALLOT_AGENT\\r\\nmore\\n"; false', "fan of n1"],
  ["echo first >&2; echo second; exit 1", "first"],
  ["exit 3", "its health check ended with 3"],
  ["no-such-check", expect.stringContaining("not found")],
  ["yes | tr -d '\\n' | head -c 1000000; false", "y".repeat(500)],
])("%s", async (command, problem) => {
  const problems = checking(command);
  await until(() => problems.length > 0, "a check");
  expect(problems[0]).toEqual(problem);
});

test("it is run again, and so sees a recovery", async () => {
  const file = `${tempDir()}/mended`;
  const problems = checking(`test -e ${file}`);
  await until(() => problems.length > 0, "a check");
  expect(problems).not.toContain(null);
  writeFileSync(file, "");
  await until(() => problems.at(-1) === null, "a check that passes");
});

test("one that hangs has failed, and is killed with all that it started", async () => {
  const file = `${tempDir()}/pids`;
  const problems = checking(`sleep 600 & echo $! >> ${file}; wait`, 300);
  const [pid] = await until(() => readFileSync(file, "utf8").match(/\d+(?=\n)/), "its start");
  await until(() => !isAlive(Number(pid)), "its end");
  expect(problems[0]).toBe("its health check took more than 300ms");
});
