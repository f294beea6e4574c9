import type { Framework } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { usedOf } from "../display/usage.ts";
import { stateStyle } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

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
