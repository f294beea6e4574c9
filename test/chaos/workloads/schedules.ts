/** A schedule of every second, whose jobs ask to be notified, and a notifier that often fails. */
import { parseJob } from "../../../src/job-file/job.ts";
import { MAX_NOTIFYING, type Report } from "../../../src/protocol/notifications.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import { MAX_PAGE } from "../../../src/protocol/requests.ts";
import { OVERLAPS } from "../../../src/protocol/schedules.ts";
import type { Job } from "../../../src/protocol/views.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS } from "../users.ts";
import type { PlannedTask, Setting, Workload } from "./workload.ts";

export const SCHEDULE_USER = "cron";
const NAMED = { user: SCHEDULE_USER, name: "tick" };
const POLL_MS = 1000;
/** Of one notification. More would make it wait for minutes. */
const MAX_FAILURES = 2;

export class Schedules implements Workload {
  readonly #setting: Setting;
  /** By the time that each was submitted for. */
  readonly #jobs = new Map<string, string>();
  /** Such as `7 begin`. */
  readonly #told = new Set<string>();
  readonly #reports: Report[] = [];

  constructor(setting: Setting) {
    this.#setting = setting;
    const { cluster, users, random } = setting;
    const rights = { user: SCHEDULE_USER, roles: [], admin: false };
    cluster.request({ type: "createToken", hash: "c".repeat(64), ...rights, by: "root" });
    const spec = parseJob({ command: ["scheduled"], cpus: 0.5, notify: ["begin", "end"] });
    const timing = { cron: "* * * * * *", tz: "UTC", overlap: random.pick(OVERLAPS) };
    cluster.request({ type: "addSchedule", ...NAMED, key: "add", ...timing, spec });
    for (let atMs = 0; atMs < STORM_MS; atMs += POLL_MS) users.after(atMs, () => this.#notify());
    users.after(STORM_MS, () => users.send({ type: "removeSchedule", ...NAMED, key: "remove" }));
  }

  planOf({ command, sharedEnv }: ProcessSpec): PlannedTask | undefined {
    if (command[0] !== "scheduled") return undefined;
    const { conducts, checker } = this.#setting;
    const { ALLOT_SCHEDULED_AT: time = "", ALLOT_JOB_ID: job = "" } = sharedEnv;
    return {
      role: SCHEDULE_USER,
      maySuspend: true,
      conduct: () => ({ runMs: conducts.int(10, 1500), exit: { reason: "exit", exitCode: 0 } }),
      started: () => {
        const first = this.#jobs.get(time) ?? job;
        if (first !== job) checker.fail("fires-once", `jobs ${first} and ${job} are of ${time}`);
        this.#jobs.set(time, job);
      },
    };
  }

  finish(): void {
    const { users } = this.#setting;
    users.expect("work-finishes", MAX_FINISH_MS, () =>
      this.#list().flatMap(({ id, endedAt }) => (endedAt ? [] : `scheduled job ${id} goes on`)),
    );
    const due = this.#list().flatMap(({ id, state }) =>
      state === "succeeded" ? [`${id} begin`, `${id} end`] : `${id} end`,
    );
    users.expect("user-is-notified", MAX_FINISH_MS, () => {
      this.#notify();
      return due.filter((one) => !this.#told.has(one)).map((one) => `nobody is told "${one}"`);
    });
  }

  #list(): Job[] {
    const request = { type: "listJobs", ofUser: SCHEDULE_USER, limit: MAX_PAGE } as const;
    return this.#setting.cluster.request(request);
  }

  #notify(): void {
    const { users, random } = this.#setting;
    const reports = this.#reports.splice(0);
    users.send({ type: "takeNotifications", reports, limit: MAX_NOTIFYING }, (taken) => {
      for (const { id, failures, event, job } of taken) {
        const isDelivered = failures >= MAX_FAILURES || random.chance(0.7);
        if (isDelivered) this.#told.add(`${job.id} ${event}`);
        this.#reports.push({ id, failures, isDelivered });
      }
    });
  }
}
