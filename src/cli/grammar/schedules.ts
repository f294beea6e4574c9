import { type Command, Option } from "commander";
import { define, type Invocation } from "./common.ts";
import { addJobFlags } from "./job-flags.ts";

const code = () => import("../commands/schedules.ts");
const NOT_FOR_A_SCHEDULE = ["name", "begin", "after", "after-any", "after-failure", "after-each"];

export function addSchedules(program: Command, invocation: Invocation): void {
  const schedule = program.command("schedule").description("submit a job at set times");
  const add = schedule
    .command("add")
    .description("submit a job whenever a cron pattern says so")
    .usage(
      "[options] NAME CRON -- COMMAND [ARG...]\n" +
        "       allot schedule add [options] NAME CRON FILE [ARG...]",
    )
    .argument("<name>", "of the schedule, and of its jobs")
    .argument("<cron>", "in quotes: [second] minute hour day month weekday")
    .argument("[job...]", "a command after --, a job file, or a #! script and its arguments")
    .option("--tz <zone>", "the time zone, like Europe/Berlin (default: this machine's)")
    .addOption(
      new Option("--overlap <way>", "if the last run has not ended")
        .choices(["skip", "queue", "allow"])
        .default("skip"),
    );
  define(invocation, addJobFlags(add, NOT_FOR_A_SCHEDULE), {
    examples: [
      "allot schedule add nightly '30 2 * * *' --cpus 4 -- make test",
      "allot schedule add report '0 8 * * MON' --tz Europe/Berlin report.yaml",
    ],
    load: async () => (await code()).addSchedule,
  });
  define(
    invocation,
    schedule
      .command("list")
      .description("list schedules, with their next times and last jobs")
      .option("--user <name>", "only this user's"),
    { examples: ["allot schedule list"], load: async () => (await code()).listSchedules },
  );
  define(
    invocation,
    schedule
      .command("remove")
      .description("remove a schedule; the jobs that it has submitted go on")
      .argument("<schedule>", "its name")
      .option("--user <name>", "for an admin: whose it is"),
    {
      examples: ["allot schedule remove nightly"],
      load: async () => (await code()).removeSchedule,
    },
  );
  define(
    invocation,
    schedule
      .command("release")
      .description("start schedules that a restore or a repair has put on hold")
      .argument("[schedule...]", "their names")
      .option("--all", "all of yours or, for an admin, everyone's")
      .option("--user <name>", "for an admin: whose they are"),
    {
      examples: ["allot schedule release nightly", "allot schedule release --all"],
      load: async () => (await code()).releaseSchedules,
    },
  );
}
