import { parseInteger } from "../../job-file/units.ts";
import type { FrameworkTask } from "../../protocol/framework-tasks.ts";
import type { Framework } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { printJson, printLines, write } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { usedOf } from "../display/usage.ts";
import { runTime, stateStyle } from "../display/words.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

const FRAMEWORK_COLUMNS: readonly Column<Framework>[] = [
  { title: "NAME", cell: (framework) => framework.name, shrinks: true },
  { title: "STATE", cell: (framework) => framework.state, style: stateStyle },
  { title: "USED", cell: usedOf, shrinks: true },
  { title: "WAITING", cell: (framework) => framework.waiting },
  { title: "STANDBYS", cell: (framework) => framework.standbys },
  { title: "ID", cell: (framework) => framework.id },
];

export async function stopFramework([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const stopped = await (await connect(flags)).stopFramework(name);
  await (flags.json ? printJson(stopped) : printLines(`framework ${stopped.id} is stopped`));
}

export async function listFrameworks(_: string[], flags: CommonFlags): Promise<void> {
  const frameworks = await (await connect(flags)).listFrameworks();
  const none = "no frameworks; start the one that runs jobs with `allot framework start batch`";
  await printList(frameworks, FRAMEWORK_COLUMNS, { json: flags.json, none });
}

const TASK_COLUMNS: readonly Column<FrameworkTask>[] = [
  { title: "ID", cell: (task) => task.id },
  { title: "STATE", cell: (task) => task.state, style: stateStyle },
  { title: "EXIT", cell: (task) => task.exitCode },
  { title: "TIME", cell: runTime },
  { title: "AGENT", cell: (task) => task.agent, shrinks: true },
  { title: "PORTS", cell: (task) => task.ports.join(","), optional: true },
  { title: "EXECUTOR", cell: (task) => task.executor, shrinks: true, optional: true },
  {
    title: "REASON",
    cell: ({ message, reason }) => message ?? (reason === "exit" ? null : reason),
    shrinks: true,
    optional: true,
  },
];

export async function listTasks([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const tasks = (await connect(flags)).listFrameworkTasks(name);
  await printList(tasks, TASK_COLUMNS, { json: flags.json, none: "no tasks" });
}

export async function printLogs(
  [name = "", task = ""]: string[],
  flags: CommonFlags & { follow?: true; tail?: string },
): Promise<void> {
  const tail = readFlag("--tail", flags.tail, (n) => parseInteger(n, 0, Number.MAX_SAFE_INTEGER));
  const api = await connect(flags);
  const copy = async (stream: "stdout" | "stderr"): Promise<void> => {
    for await (const bytes of api.frameworkLog(name, task, { stream, tail, follow: flags.follow }))
      if (!(await write(process[stream], bytes))) return;
  };
  await Promise.all([copy("stdout"), copy("stderr")]);
}
