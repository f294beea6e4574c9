import { expect, onTestFinished, test } from "vitest";
import { MAX_PER_USER } from "../../src/frameworks/batch/state/load.ts";
import { cluster } from "../actors/support.ts";

test("a job that has ended is retried only once its user's part of the queue has room", () => {
  const { jobs } = MAX_PER_USER;
  onTestFinished(() => void Object.assign(MAX_PER_USER, { jobs }));
  MAX_PER_USER.jobs = 1;
  const c = cluster([]);
  const first = c.sleep(1);
  c.change("cancelJob", first);
  const second = c.sleep(1);
  const retry = () => c.change("retryJob", first, { key: "again", indices: [0] });

  expect(retry).toThrow(/one user may have at most 1 jobs/);
  expect(c.job(first).state).toBe("cancelled");
  c.change("cancelJob", second);
  expect(retry().state).toBe("pending");
  // A repeat of the request takes no more room.
  expect(retry().state).toBe("pending");
});

test("a retry counts the jobs that it revives, each of which names its parent", () => {
  const { jobs } = MAX_PER_USER;
  onTestFinished(() => void Object.assign(MAX_PER_USER, { jobs }));
  MAX_PER_USER.jobs = 4;
  const c = cluster([2]);
  const other = c.sleep(1000);
  const parent = c.submit({ command: ["false"] });
  const child = c.sleep(1, { after: [other, parent] });
  const grandchild = c.sleep(1, { after: child });
  expect(c.wait(grandchild).failedDependency).toBe(child);
  expect(c.job(child).failedDependency).toBe(parent);
  const filler = c.sleep(1000);
  const retry = () => c.change("retryJob", parent, { key: "again" });

  expect(retry).toThrow(/also bring back 2 jobs .* at most 4 jobs/);
  c.change("cancelJob", filler);
  c.wait(filler);
  expect(retry().state).toBe("pending");
});
