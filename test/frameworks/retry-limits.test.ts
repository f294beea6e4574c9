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
