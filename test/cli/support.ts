import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { allotBin, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

export const sh = (line: string) => ["--", "sh", "-c", line];

export function save(cluster: TestCluster, name: string, content: string | Buffer = ""): string {
  writeFileSync(join(cluster.cwd, name), content);
  return name;
}

export const read = (cluster: TestCluster, name: string) =>
  readFileSync(join(cluster.cwd, name), "utf8");

export const appears = (cluster: TestCluster, name: string) =>
  until(() => existsSync(join(cluster.cwd, name)), name);

/** Resolves once a process that only writes has stopped doing so. Rejects if it gets to its end. */
export async function untilBlocked(pidOf: () => number): Promise<void> {
  await until(() => pidOf() > 0, "the writer's pid");
  const io = () => /wchar: (\d+)/.exec(readFileSync(`/proc/${pidOf()}/io`, "utf8"))[1];
  const sleeps = () => /\) S /.test(readFileSync(`/proc/${pidOf()}/stat`, "utf8"));
  let [last, times] = ["", 0];
  await until(() => {
    [last, times] = [io(), io() === last && sleeps() ? times + 1 : 0];
    return times >= 10;
  }, "the writer to block");
}

/** Shell text that lasts until the test saves the named file. */
export const untilSaved = (name: string) => `until [ -e ${name} ]; do sleep 0.02; done`;

export const sortedLines = (text: string) => text.trimEnd().split("\n").sort();

export const lastJobId = async (cluster: TestCluster) =>
  (await cluster.json(["job", "list"]))[0]?.id;

/** Runs a line of shell, in which `allot` is the built binary. */
export function shell(cluster: TestCluster, line: string, wrapper: string[] = ["sh", "-c"]) {
  writeFileSync(
    join(cluster.root, "allot"),
    `#!/bin/sh\nexec '${process.execPath}' '${allotBin()}' "$@"\n`,
    { mode: 0o755 },
  );
  const [program, ...args] = wrapper;
  const { status, stdout, stderr, error } = spawnSync(program, [...args, line], {
    cwd: cluster.cwd,
    env: {
      ...cluster.env,
      PATH: `${cluster.env.HOME}/.local/bin:${cluster.root}:${cluster.env.PATH}`,
      TERM: "xterm",
    },
    encoding: "utf8",
    timeout: 100_000,
  });
  if (error) throw error;
  return { code: status, stdout, stderr };
}

/** What a terminal of that width receives. */
export function onTerminal(cluster: TestCluster, columns: number, line: string): string {
  const sized = `stty cols ${columns} rows 24; ${line}`;
  return shell(cluster, sized, ["script", "-q", "/dev/null", "-c"]).stdout.replaceAll("\r\n", "\n");
}
