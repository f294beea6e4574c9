import { randomBytes } from "node:crypto";
import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { appears, lastJobId, read, save, sh, sortedLines, untilSaved } from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ agents: 2, cpus: 2 });
});
afterAll(() => cluster?.close());

const run = (args: string[], options?) => cluster.run(["run", ...args], options);
const outputOf = (args: string[], options?) => cluster.ok(["run", ...args], options);

describe("the exit code", () => {
  test.each([
    ["success", sh("true"), 0, /^$/],
    ["the task's own", sh("exit 42"), 42, /^$/],
    ["a missing program", ["--", "no-such-program"], 127, /no-such-program/],
    ["a program that cannot be run", ["--", "/etc/passwd"], 126, /passwd/],
    ["a signal", sh("kill -USR1 $$"), 138, /SIGUSR1/],
    ["the time limit", ["--time-limit", "200ms", "--", "sleep", "99"], 124, /time limit/],
    [
      "the time limit, past a task that ignores SIGTERM",
      ["--time-limit", "300ms", "--grace", "100ms", ...sh("trap '' TERM; sleep 999")],
      124,
      /time limit/,
    ],
    ["a missing directory", ["--cwd", "/no/such/dir", "--", "true"], 125, /\/no\/such\/dir/],
    [
      "one of several tasks",
      ["--array", "1-3", ...sh("[ $ALLOT_TASK_INDEX != 2 ] || exit 9")],
      1,
      /task 2 failed: exit code 9\n.*2 succeeded, 1 failed/,
    ],
  ])("tells of %s", async (_, args, exitCode, message) => {
    const { code, stderr } = await run(args);
    expect(stderr).toMatch(message);
    expect(code).toBe(exitCode);
  });
});

describe("output", () => {
  test("arrives byte for byte, on its own stream, and again from logs", async () => {
    const bytes = randomBytes(3 * 2 ** 20 + 1);
    save(cluster, "random", bytes);
    const ran = await run(sh("cat random; printf 'no newline' >&2"));
    for (const { stdoutBytes, stderr } of [ran, await cluster.run(["logs", "last"])]) {
      expect(stdoutBytes.equals(bytes)).toBe(true);
      expect(stderr).toBe("no newline");
    }
  });

  test("of several tasks never mixes within a line", async () => {
    const line = "for n in 1 2 3 4 5; do printf $ALLOT_TASK_INDEX; sleep 0.02; done; echo";
    const stdout = await outputOf(["--array", "1-4", ...sh(`for n in 1 2 3; do ${line}; done`)]);
    const wanted = ["1", "2", "3", "4"].flatMap((digit) => Array(3).fill(digit.repeat(5)));
    expect(sortedLines(stdout)).toEqual(wanted);
  });

  test("goes to files if asked", async () => {
    const files = ["--stdout", "{job}-{index}.out", "--stderr", "{index}.err", "--array", "4-5"];
    const result = await run([...files, ...sh("echo out $ALLOT_TASK_INDEX; echo err >&2")]);
    expect(result).toMatchObject({ code: 0, stdout: "", stderr: "" });
    expect(read(cluster, `${await lastJobId(cluster)}-5.out`)).toBe("out 5\n");
    expect(read(cluster, "4.err")).toBe("err\n");
  });
});

test("arguments reach the program untouched", async () => {
  const words = ["a b", "$HOME", "*", "", "--help", "--", "--json", "-V", "é\n'\""];
  const { stdout } = await run(["--", "printf", "[%s]", ...words]);
  expect(stdout).toBe(words.map((word) => `[${word}]`).join(""));
});

test("a task's environment holds what was asked for, and no more", async () => {
  const env = { MINE: "mine", OTHER: "other", ALLOT_TOKEN: cluster.token };
  const envOf = async (flags) => {
    const lines = (await outputOf([...flags, "--", "env"], { env })).split("\n");
    return Object.fromEntries(lines.map((line) => line.split(/=(.*)/)));
  };
  const chosen = await envOf(["--env", "MINE", "--env", "SET=a=b,c", "--cpus", "1.5"]);
  expect(chosen).toMatchObject({
    MINE: "mine",
    SET: "a=b,c",
    // The last folder has the `allot` with which a job calls its cluster.
    PATH: expect.toBeOneOf(
      [1, 2].map((n) => `${cluster.env.PATH}:${cluster.dir}/agents/agent-${n}/bin`),
    ),
    LANG: "C.UTF-8",
    ALLOT_JOB_ID: await lastJobId(cluster),
    ALLOT_COMPONENT: "main",
    ALLOT_TASK_INDEX: "0",
    ALLOT_ATTEMPT: "1",
    ALLOT_CPUS: "1.5",
    OMP_NUM_THREADS: "2",
    CUDA_VISIBLE_DEVICES: "",
  });
  expect(chosen).not.toHaveProperty("OTHER");
  const all = await envOf(["--env-all"]);
  expect(all.OTHER).toBe("other");
  expect(JSON.stringify(all)).not.toContain(cluster.token);
});

test("tasks run here, in a directory that is named, or in their sandbox", async () => {
  mkdirSync(join(cluster.cwd, "sub"));
  const here = realpathSync(cluster.cwd);
  expect(await outputOf(["--", "pwd"])).toBe(here);
  expect(await outputOf(["--cwd", "sub", "--", "pwd"])).toBe(`${here}/sub`);
  await outputOf(["--cwd", "sandbox", ...sh('[ . -ef "$ALLOT_SANDBOX" ]')]);
});

test("lines are text, whatever they hold", async () => {
  const lines = ["$(touch hacked)", "a;b 'c", "$& {}", "déjà"];
  save(cluster, "lines", `\ufeff${lines.join("\r\n\r\n")}`);
  const task = [...sh('echo "$ALLOT_TASK_INDEX|$ALLOT_ENTRY|$0"'), "<{}{}>"];
  const stdout = await outputOf(["--each-line", "lines", "--replace", "{}", ...task]);
  expect(sortedLines(stdout)).toEqual(lines.map((line, at) => `${at}|${line}|<${line}${line}>`));
});

test("an array runs its indices, no more at once than it says", async () => {
  const alone = "mkdir lock && sleep 0.05 && rmdir lock && echo $ALLOT_TASK_INDEX";
  expect(await outputOf(["--array", "1-6:2,9%1", ...sh(alone)])).toBe("1\n3\n5\n9");
});

test("a failed task runs again as often as --retries allows", async () => {
  const task = sh("echo $ALLOT_ATTEMPT; [ $ALLOT_ATTEMPT = 3 ]");
  expect(await run(["--retries", "1", ...task])).toMatchObject({ code: 1, stdout: "1\n2\n" });
  expect(await run(["--retries", "5", ...task])).toMatchObject({ code: 0, stdout: "1\n2\n3\n" });
});

test("--require and --prefer choose the agent", async () => {
  for (const flag of ["--require", "--prefer"]) {
    for (const name of ["agent-2", "agent-1"]) {
      expect(await outputOf([flag, `name=${name},absent`, ...sh("echo $ALLOT_AGENT")])).toBe(name);
    }
  }
});

test("a gang runs together, spread as asked", async () => {
  const meet = `touch rank$ALLOT_TASK_INDEX; ${untilSaved("rank0 -a -e rank1")}`;
  const task = sh(`${meet}; echo $ALLOT_GANG_SIZE $ALLOT_AGENT`);
  const stdout = await outputOf(["--gang", "2", "--max-per-agent", "1", ...task]);
  expect(sortedLines(stdout)).toEqual(["2 agent-1", "2 agent-2"]);
});

test("a job file's components run in their order, and flags win over its keys", async () => {
  const file = `
components:
  last: { command: "echo last $N", after-any: [middle], env: { N: 010 } }
  middle: { command: "echo middle $N; exit 3", after: first }
  first: { command: [echo, true] }
  never: { command: echo never, after: middle }`;
  const { code, stdout } = await run([save(cluster, "order.yaml", file), "--env", "N=007"]);
  expect({ code, stdout }).toEqual({ code: 1, stdout: "true\nmiddle 007\nlast 007\n" });
});

test("a script gets its arguments", async () => {
  save(cluster, "greet.sh", '#!/bin/sh\necho "$#: $1 $2"\n');
  expect(await outputOf(["greet.sh", "a b", "--", "-c"])).toBe("2: a b -c");
});

test("a job flag after a script's name is refused, with both ways to mean it", async () => {
  save(cluster, "args.sh", '#!/bin/sh\necho "$@"\n');
  const { code, stderr } = await run("--cpus 1 args.sh in --name exp1 --hold -- -v".split(" "));
  expect(code).toBe(125);
  expect(stderr).toContain(" allot run --cpus 1 --name exp1 --hold args.sh in -- -v\n");
  expect(stderr).toContain(" allot run --cpus 1 args.sh -- in --name exp1 --hold -v\n");
  expect((await run(["args.sh", "--name=a"])).stderr).toContain("allot run --name=a args.sh\n");
  expect(await outputOf("--name args.sh --cpus 1 args.sh -- in --name b".split(" "))).toBe(
    "in --name b",
  );
});

test("Ctrl-C cancels the job", async () => {
  const { child, done } = cluster.start(["run", ...sh("touch sleeping; exec sleep 99")]);
  await appears(cluster, "sleeping");
  child.kill("SIGINT");
  expect((await done).code).toBe(130);
  expect((await cluster.json(["job", "show", "last"])).state).toBe("cancelled");
});

test("it says why it waits, and goes on when it can", async () => {
  await cluster.ok([
    "submit",
    "--array",
    "1-2",
    "--cpus",
    "2",
    ...sh(`touch full$ALLOT_TASK_INDEX; ${untilSaved("free")}`),
  ]);
  for (const name of ["full1", "full2"]) await appears(cluster, name);
  const waiting = cluster.start(["run", "--", "echo", "at last"]);
  await until(() => /job \d+ waits: /.test(waiting.stderr()), "the reason");
  save(cluster, "free");
  expect(await waiting.done).toMatchObject({ code: 0, stdout: "at last\n" });
});

test("it says what is short when the job fits no agent", async () => {
  const waiting = cluster.start(["run", "--cpus", "3", "--", "true"]);
  await until(() => /3 CPUs.*2 CPUs/.test(waiting.stderr()), "the reason");
  await cluster.ok(["cancel", "last"]);
  const { code, stderr } = await waiting.done;
  expect(stderr).toMatch(/was cancelled/);
  expect(code).toBe(125);
});

describe("bad input submits nothing", () => {
  let before: string;
  beforeAll(async () => {
    before = await lastJobId(cluster);
    save(cluster, "empty.yaml");
    save(cluster, "broken.json", '{"command": ["true"');
    save(cluster, "typo.yaml", "command: x\nretrys: 2\n");
    save(cluster, "zero.yaml", "command: x\ncpus: 0\n");
    save(cluster, "good.yaml", "command: x\n");
    save(cluster, "bare.sh", "echo hello\n");
    save(cluster, "cycle.yaml", "components:\n  a: {command: x, after: a}\n");
  });

  test.each([
    ["empty.yaml", /empty.yaml: is empty/],
    ["broken.json", /broken.json:1: not valid/],
    ["typo.yaml", /typo.yaml:2: retrys: unknown key.*"retries"/],
    ["zero.yaml --cpus 1", /zero.yaml:2: cpus: /],
    ["cycle.yaml", /cycle.yaml:2: .*a cycle/],
    ["bare.sh", /#!\/bin\/sh/],
    ["good.yaml extra", /only a script/],
    ["good.yaml --replace {}", /--replace: needs entries/],
    ["echo hi", /no such file\n.*-- echo hi/],
    ["ls -l", /unknown option.*\n.*after --/],
    ["--", /nothing to run/],
    ["--cpus 0 -- true", /--cpus: must be more than zero/],
    ["--mem -1G -- true", /--mem: .*negative/],
    ["--resource licence=x -- true", /--resource licence: .*not a number/],
    ["--array 5-1 -- true", /--array: .*reversed/],
    ["--array 1-2 --gang 2 -- true", /--gang: cannot go with array/],
    ["--each-line absent -- true", /absent: no such file/],
    ["--env UNSET -- true", /--env: UNSET is not set/],
    ["--after 99999 -- true", /99999/],
    ["--image debian -- true", /no image is named debian/],
  ])("%s", async (line, message) => {
    const { code, stdout, stderr } = await cluster.run(["submit", ...line.split(" ")]);
    expect(stderr).toMatch(message);
    expect(stderr).toMatch(/^allot: .*\n(.*\n)?$/);
    expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  });

  test("and run keeps its own errors apart from its task's", async () => {
    for (const args of [["typo.yaml"], ["--bogus"], ["--after", "99999", "--", "true"]]) {
      expect((await run(args)).code).toBe(125);
    }
    expect(await lastJobId(cluster)).toBe(before);
  });
});
