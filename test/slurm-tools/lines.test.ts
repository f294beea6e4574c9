import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { startSlurmCluster } from "../slurm/cluster.ts";
import { ROOT } from "../support/cluster.ts";
import { describeWith, tempDir } from "../support/wait.ts";

const LINES = readFileSync(join(import.meta.dirname, "lines.txt"), "utf8")
  .split("\n")
  .filter((line) => /^[^#]/.test(line));

const NODES = `NodeName=agent-1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=4 RealMemory=4096
NodeName=agent-2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=4 RealMemory=4096 Features=fast
PartitionName=gpu Nodes=agent-2`;

/** `await COMMAND WORDS` goes on once the command prints those words, in any order. */
const AWAIT = `
sorted() { printf '%s\\n' "$@" | sort; }
await() {
  for _ in {1..300}; do [ "$(sorted $(eval "$1"))" = "$(sorted $2)" ] && return; sleep 0.1; done
  echo "$1 prints $(eval "$1"), and not $2" >&2; exit 1
}`;

/** Leaves what each line gave in `results`, beside the folder that it ran in. */
function prepare(): { dir: string; script: string } {
  const dir = tempDir();
  for (const name of ["work", "results"]) mkdirSync(join(dir, name));
  const steps = LINES.map((line, at) => {
    const file = `../results/${at}`;
    return line.startsWith(":")
      ? line.slice(1)
      : `{ ${line}; } >${file}.out 2>${file}.err; echo $? >${file}.code`;
  });
  writeFileSync(join(dir, "lines.sh"), [AWAIT, `cd ${dir}/work`, ...steps].join("\n"));
  return { dir, script: `bash ${dir}/lines.sh` };
}

/** Takes out times, and what docs/moving.md lists as differences. */
function resultIn(dir: string, at: number) {
  const read = (ending: string) =>
    readFileSync(join(dir, "results", `${at}.${ending}`), "utf8")
      .replaceAll(dir, "DIR")
      .replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d|^\w{3} \w{3} \d\d [\d:]{8} \d{4}$/gm, "TIME")
      .replace(/(?<![\d:])(\d|00:0\d):\d\d(?![\d:])/g, (elapsed) => "E".repeat(elapsed.length))
      .replace(/\b(Priority=)[1-9]\d*|(AllocNode:Sid=|Scheduler=)\S*/g, "$1$2");
  return { stdout: read("out"), stderr: read("err"), code: read("code") };
}

const NEEDS = ["root", "slurmctld", "slurmd", "slurmdbd", "mariadbd", "sbatch", "munged"];

describeWith("command lines give what they give in Debian's Slurm", NEEDS, () => {
  const [theirs, ours] = [prepare(), prepare()];

  beforeAll(async () => {
    const env = {
      PATH: "/usr/sbin:/usr/bin:/sbin:/bin",
      NODES,
      ACCOUNTING: "1",
      SECONDS_ALLOWED: "300",
    };
    const runner = join(ROOT, "test/sbatch/with-slurm.sh");
    const { cluster, ok } = await startSlurmCluster();
    try {
      await Promise.all([
        promisify(execFile)("sh", [runner, tempDir(), theirs.script], { env }),
        ok(ours.script),
      ]);
    } finally {
      await cluster.close();
    }
  }, 400_000);

  test.for([...LINES.entries()].filter(([, line]) => !line.startsWith(":")))("%i: %s", ([at]) => {
    expect(resultIn(ours.dir, at)).toEqual(resultIn(theirs.dir, at));
  });
});
