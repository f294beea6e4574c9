import { expect, test } from "vitest";
import { publicJob } from "../../src/protocol/privacy.ts";
import { cluster } from "../actors/support.ts";

test("a job names the files that its output goes to, but not to other users", () => {
  const c = cluster([]);
  const job = c.job(c.sleep(1, { stdout: "SECRET-{index}.out", stderr: "SECRET.err" }));
  expect(job.components[0]).toMatchObject({ stdout: "SECRET-{index}.out", stderr: "SECRET.err" });
  expect(JSON.stringify(publicJob(job))).not.toContain("SECRET");
  expect(c.job(c.sleep(1)).components[0]).not.toHaveProperty("stdout");
});
