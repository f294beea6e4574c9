import { spawn } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { NOT_YET_KNOWN, sandboxOf, statusOf } from "../../src/host/system/processes.ts";
import { until } from "../support/wait.ts";

function start(command, env) {
  const child = spawn(command[0], command.slice(1), { env, stdio: "ignore" });
  onTestFinished(() => child.kill("SIGKILL"));
  return () => sandboxOf(statusOf(child.pid));
}

test("a process that is changing its program is never taken for a stranger", async () => {
  const again = 'exec /bin/sh -c "$0" "$0"';
  const look = start(["/bin/sh", "-c", again, again], { ALLOT_SANDBOX: "/box" });
  const seen = new Set();
  await until(() => {
    for (let count = 0; count < 1000; count++) seen.add(look());
    return seen.size > 1;
  }, "a look that falls between two programs");
  expect(seen).toEqual(new Set(["/box", NOT_YET_KNOWN]));
});

test.each([{}, { OTHER: "value" }])("one with the environment %o is a stranger", async (env) => {
  const look = start(["/bin/sleep", "600"], env);
  await until(() => look() !== NOT_YET_KNOWN, "its program");
  expect(look()).toBeUndefined();
});
