import { hasEnded } from "../../api/wire.ts";
import { KEPT_DAYS } from "../../files/expiry.ts";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { plural, size } from "../display/words.ts";
import { EXIT } from "../exit.ts";
import type { CommonFlags } from "../flags.ts";
import { readTasks } from "./controls.ts";

const MAX_NAMED = 10;

export async function fetchFiles(
  [id = "", dir = "."]: string[],
  flags: CommonFlags & { task?: string[]; remove?: boolean },
): Promise<number> {
  const tasks = readTasks(flags);
  const api = await connect(flags);
  const job = await api.showJob(id);
  const fetched = await api.fetchFiles(job, dir, { tasks, remove: flags.remove });
  if (flags.json) await printJson(fetched);
  const leftOut = fetched.flatMap((task) => task.leftOut);
  for (const path of leftOut.slice(0, MAX_NAMED)) {
    notice(`${path} is left out: it is a link that leads out of its folder, or is no file`);
  }
  if (leftOut.length > MAX_NAMED) notice(`${leftOut.length - MAX_NAMED} more are left out`);
  const files = fetched.reduce((sum, task) => sum + task.files, 0);
  const bytes = fetched.reduce((sum, task) => sum + task.bytes, 0);
  const isOver = hasEnded(job.state);
  if (files === 0) {
    notice(
      `job ${job.id} has no files${tasks ? " of such tasks" : ""}: ${whyNone(fetched.length > 0, isOver)}`,
    );
    return EXIT.failed;
  }
  const from = plural(fetched.filter((task) => task.files > 0).length, "task");
  if (!flags.json)
    await printLines(`fetched ${plural(files, "file")} (${size(bytes)}) of ${from} to ${dir}`);
  const fetchedIndices = new Set(fetched.map(({ index }) => index));
  const absent = tasks?.filter((index) => !fetchedIndices.has(index)) ?? [];
  if (absent.length > 0)
    notice(`no files are stored for ${plural(absent.length, "task")}, such as ${absent[0]}`);
  if (!isOver) notice(`job ${job.id} has not ended, so more may follow`);
  return absent.length > 0 ? EXIT.failed : EXIT.done;
}

function whyNone(hasLooked: boolean, isOver: boolean): string {
  if (hasLooked)
    return "nothing in the sandbox matched --collect; tasks run there with --cwd sandbox";
  const rule = "a task keeps what --collect names when it ends";
  return isOver ? `${rule}, for ${KEPT_DAYS} days` : `${rule}, and the job has not ended`;
}
