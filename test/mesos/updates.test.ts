import { expect, test } from "vitest";
import { createMesosScheduler } from "../../src/frameworks/mesos/scheduler.ts";
import { takeUpdate } from "../../src/frameworks/mesos/tasks.ts";

const NOTE = "the disk was full";

test.each([
  [{ state: "succeeded", reason: "exit", exitCode: 0 }, "Command exited with status 0"],
  [
    { state: "succeeded", reason: "exit", exitCode: 0, message: NOTE },
    `Command exited with status 0 (${NOTE})`,
  ],
  [
    { state: "failed", reason: "out-of-disk", exitCode: 3, message: NOTE },
    `Command exited with status 3 (${NOTE})`,
  ],
  [{ state: "lost", reason: "executor-lost", message: NOTE }, NOTE],
  [{ state: "lost", reason: "executor-lost" }, "executor-lost"],
])("the last update of %o keeps both its exit code and its note", (ending, message) => {
  const { state } = createMesosScheduler({
    id: "one",
    instance: "1",
    owner: { user: "ada", admin: false, roles: [] },
    subscribe: { framework_info: { name: "one", capabilities: [] }, suppressed_roles: [] },
    uuidPrefix: "",
  });
  takeUpdate({ nowMs: 0, wallMs: 0 }, state, "agent", { task: "t", startedAt: 1, ...ending });
  expect(state.tasks.get("t").statuses.at(-1).message).toBe(message);
});
