import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";
import { addControls, withNeeds, withTasks } from "./controls.ts";
import { addJobFlags } from "./job-flags.ts";
import { addRollouts, WAIT_FOR_ROLLOUT } from "./rollouts.ts";

const JOB = 'a job\'s id or name, or "last" for your latest';
const NOT_FOR_A_TERMINAL = [
  ...["array", "each-line", "replace", "gang", "max-per-agent"],
  ...["retries", "stdout", "stderr", "interactive", "hold", "begin", "after-each"],
];

/** The commands that people call in loops, each with the least of the grammar that holds it. */
export const OFTEN_CALLED = new Map([
  ["run", addRun],
  ["submit", addSubmit],
  ["job", addJobGroup],
  ...["wait", "logs", "cancel", "why"].map((name) => [name, addFollowing] as const),
]);

export function addJobCommands(program: Command, invocation: Invocation): void {
  program.commandsGroup("Jobs:");
  for (const add of [addRun, addSubmit, addPlanAndShell, addFollowing, addJobGroup]) {
    add(program, invocation);
  }
  define(
    invocation,
    program
      .command("task")
      .description("list a job's tasks")
      .command("list")
      .description("list a job's tasks, with how each ended")
      .argument("<job>", JOB)
      .option(
        "--state <state>",
        "pending, running, succeeded, failed, cancelled, suspended or lost",
      ),
    {
      examples: ["allot task list last", "allot task list 12 --state failed --json"],
      load: async () => (await import("../commands/tasks.ts")).listTasks,
    },
  );
}

function takingJob(program: Command, name: string, description: string): Command {
  return addJobFlags(
    program
      .command(name)
      .description(description)
      .usage(`[options] -- COMMAND [ARG...]\n       allot ${name} [options] FILE [ARG...]`)
      .argument("[job...]", "a command after --, a job file, or a #! script and its arguments"),
  );
}

function addRun(program: Command, invocation: Invocation): void {
  define(invocation, takingJob(program, "run", "run a job, show its output and wait for it"), {
    examples: [
      "allot run -- echo hello",
      "allot run --array 1-10 -- sh -c 'echo task $ALLOT_TASK_INDEX'",
      "ls *.log | allot run --each-line - --replace '{}' -- gzip '{}'",
      "allot run pipeline.yaml",
    ],
    json: false,
    load: async () => (await import("../commands/run.ts")).run,
  });
}

function addSubmit(program: Command, invocation: Invocation): void {
  define(invocation, takingJob(program, "submit", "queue a job and print its id"), {
    examples: [
      "allot submit --cpus 4 --mem 8G --time-limit 2h -- ./train --epochs 10",
      "allot submit --after last report.sh",
    ],
    load: async () => (await import("../commands/submit.ts")).submit,
  });
}

function addPlanAndShell(program: Command, invocation: Invocation): void {
  const plan = takingJob(program, "plan", "say where and when a job would run, and submit nothing");
  define(invocation, plan, {
    examples: ["allot plan --gang 8 --cpus 16 -- ./solver"],
    load: async () => (await import("../commands/explain.ts")).plan,
  });
  const shell = program
    .command("shell")
    .description("open a terminal on the cluster, ahead of batch work")
    .usage("[options] [-- COMMAND [ARG...]]")
    .argument("[command...]", "after --, what to run in place of your shell");
  define(invocation, addJobFlags(shell, NOT_FOR_A_TERMINAL), {
    examples: ["allot shell --cpus 4 --mem 16G", "allot shell --require name=agent-2 -- top"],
    json: false,
    load: async () => (await import("../commands/shell.ts")).shell,
  });
}

function addFollowing(program: Command, invocation: Invocation): void {
  define(
    invocation,
    program
      .command("wait")
      .description("wait for jobs to end; exit 0 only if all succeeded")
      .argument("<job...>", JOB)
      .option("--timeout <duration>", "exit 124 after this long, leaving the jobs as they are"),
    {
      examples: ["allot wait last", "allot wait 12 13 --timeout 10m"],
      load: async () => (await import("../commands/wait.ts")).wait,
    },
  );
  define(
    invocation,
    program
      .command("logs")
      .description("print a job's output, byte for byte")
      .argument("<job>", JOB)
      .option("-f, --follow", "go on until the job ends")
      .option("--tail <n>", "start from each attempt's last n lines")
      .option("--task <index>", "only this task")
      .option("--component <name>", "only this component"),
    {
      examples: ["allot logs -f last", "allot logs 12 --task 7 --tail 20"],
      json: false,
      load: async () => (await import("../commands/logs.ts")).logs,
    },
  );
  define(
    invocation,
    withTasks(program.command("cancel"))
      .description("stop jobs, or some tasks of one")
      .argument("[job...]", JOB)
      .option("--user <user>", "every job of this user")
      .option("--name <name>", "every job of yours with this name")
      .option("--state <state>", "every job of yours that is pending, or running"),
    {
      examples: [
        "allot cancel last",
        "allot cancel 12 --task 3,7",
        "allot cancel --name sweep --state pending",
      ],
      load: async () => (await import("../commands/jobs.ts")).cancelJobs,
    },
  );
  define(
    invocation,
    program.command("why").description("say what a job waits for").argument("<job>", JOB),
    {
      examples: ["allot why last"],
      load: async () => (await import("../commands/explain.ts")).why,
    },
  );
}

function addHolding(job: Command, invocation: Invocation): void {
  const load = () => import("../commands/jobs.ts");
  define(
    invocation,
    job
      .command("hold")
      .description("let jobs start no more tasks; those that run go on")
      .argument("<job...>", JOB),
    { examples: ["allot job hold 12 13"], load: async () => (await load()).holdJobs },
  );
  define(
    invocation,
    job
      .command("release")
      .description("let jobs that are on hold start tasks again")
      .argument("[job...]", JOB)
      .option("--all", "all of yours or, for an admin, everyone's"),
    {
      examples: ["allot job release 12 13", "allot job release --all"],
      load: async () => (await load()).releaseJobs,
    },
  );
}

function addJobGroup(program: Command, invocation: Invocation): void {
  const job = program.command("job").description("list, show, retry and change jobs");
  const load = () => import("../commands/jobs.ts");
  define(
    invocation,
    job
      .command("list")
      .description("list the newest 100 jobs")
      .option("--user <user>", "only this user's")
      .option("--state <state>", "pending, running, succeeded, failed or cancelled")
      .option("--all", "list every job"),
    {
      examples: ["allot job list", "allot job list --state failed --all --json"],
      load: async () => (await load()).listJobs,
    },
  );
  define(invocation, job.command("show").description("show one job").argument("<job>", JOB), {
    examples: ["allot job show last"],
    load: async () => (await load()).showJob,
  });
  addHolding(job, invocation);
  addControls(job, invocation, JOB);
  define(
    invocation,
    withNeeds(job.command("update"))
      .description("change a job's priority, times or resources, or roll an application")
      .argument("<job>", JOB)
      .argument("[file]", "an application's new job file")
      .option("--wait", WAIT_FOR_ROLLOUT)
      .option("--dry-run", "show what the file would restart and why, and change nothing")
      .option("--priority <n>", "higher goes first among your own jobs")
      .option("--begin <time>", "start no task before then, or `now`"),
    {
      examples: [
        "allot job update 12 --priority 10",
        "allot job update last --time-limit 4h --mem 16G",
        "allot job update 14 shop.yaml --wait",
      ],
      load: async () => (await load()).updateJob,
    },
  );
  define(
    invocation,
    job
      .command("scale")
      .description("change how many instances a component of an application has")
      .argument("<job>", JOB)
      .argument("<component>", "its name in the job file")
      .argument("<n>", "the new count"),
    { examples: ["allot job scale 14 web 5"], load: async () => (await load()).scaleJob },
  );
  addRollouts(job, invocation, JOB);
  define(
    invocation,
    job.command("export").description("print the history, in the Standard Workload Format"),
    {
      examples: ["allot job export > history.swf"],
      json: false,
      load: async () => (await load()).exportJobs,
    },
  );
}
