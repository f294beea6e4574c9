/** Jobs that follow each other skip the offer, and get just what the allocator would have given. */
import { expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";
import { cluster } from "./support.ts";

/** After two jobs, from which the scheduler foresees the third's agent. */
function warm(agents) {
  const c = cluster(agents);
  for (let count = 0; count < 2; count++) c.wait(c.sleep(0.001));
  const seen = { messages: [] as string[], writes: 0 };
  c.observe((event) => {
    if (event.type === "stored") seen.writes += 1;
    if (event.type !== "sent" || event.frame.type !== "data") return;
    for (const { type } of event.frame.messages) seen.messages.push(type);
  });
  return Object.assign(c, { seen });
}

const submission = (key: string, command: string[], waitMs: number) =>
  ({ type: "submit", user: "user", key, spec: parseJob({ command }), waitMs }) as const;

test("a job needs one request, no offer and three writes", () => {
  const c = warm([2]);
  const { id, job } = c.request(submission("a", ["true"], 500));
  expect(job).toMatchObject({ id, state: "succeeded" });
  expect(c.seen.writes).toBe(3);
  expect(c.seen.messages).toContain("propose");
  expect(c.seen.messages).not.toContain("offers");
  expect(c.runsOf(id)).toHaveLength(1);
});

test("a submission that waits in vain is answered with the job, and again with the same key", () => {
  const c = warm([2]);
  const first = c.request(submission("a", ["sleep", "1"], 100));
  expect(first.job.state).toBe("running");
  const again = c.request(submission("a", ["sleep", "1"], 5000));
  expect(again.job).toMatchObject({ id: first.id, state: "succeeded" });
});

test("a proposal for an agent that is drained misses, and costs the job nothing", () => {
  const c = warm([2, 2]);
  const name = c.runs[0].machine;
  c.request({ type: "drainAgent", name });
  const id = c.sleep(0.001);
  expect(c.wait(id).state).toBe("succeeded");
  expect(c.seen.messages).toContain("missed");
  expect(c.tasks(id)).toMatchObject([{ attempts: 1 }]);
  expect(c.runsOf(id).map(({ machine }) => machine === name)).toEqual([false]);
});

test("a proposal gets past no limit, and has not begun for a job that waits for its start", () => {
  const c = warm([2]);
  c.setRole("user", { limit: { cpus: 0.5 } });
  const limited = c.sleep(1);
  c.runFor(100);
  const follower = c.sleep(1, { afterStart: [limited], role: "other" });
  c.runFor(2000);
  expect(c.seen.messages).toContain("missed");
  expect([limited, follower].flatMap(c.runsOf)).toEqual([]);
  c.setRole("user", { limit: { cpus: 1 } });
  c.runFor(500);
  expect([limited, follower].flatMap(c.runsOf)).toHaveLength(2);
});

test("nothing is proposed once the last job ended a while ago", () => {
  const c = warm([2]);
  c.runFor(1500);
  expect(c.wait(c.sleep(0.001)).state).toBe("succeeded");
  expect(c.seen.messages).not.toContain("propose");
});
