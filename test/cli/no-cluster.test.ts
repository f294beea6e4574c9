import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { createProgram } from "../../src/cli/program.ts";
import { folderForTest } from "../support/cluster.ts";
import { appears, read, save, sh, shell, sortedLines } from "./support.ts";

function expectNothingLeft(folder) {
  expect(folder.survivors()).toEqual([]);
  expect(readdirSync(folder.root).sort()).toEqual(expect.not.arrayContaining(["state"]));
  expect(readdirSync(folder.env.TMPDIR)).toEqual([]);
  expect(readdirSync(folder.env.HOME)).toEqual([]);
}

describe("run, with no cluster", () => {
  test("prints the output, exits as the task did, and leaves nothing", async () => {
    const folder = folderForTest();
    const { code, stdout, stderr } = await folder.run(["run", ...sh("sleep 99 & echo hi; exit 7")]);
    expect({ code, stdout, stderr }).toEqual({ code: 7, stdout: "hi\n", stderr: "" });
    expectNothingLeft(folder);
  });

  test("runs many tasks", async () => {
    const args = ["run", "--each-line", "-", "--replace", "{}", "--", "echo", "<{}>"];
    const stdout = await folderForTest().ok(args, { input: "a\nb c\n" });
    expect(sortedLines(stdout)).toEqual(["<a>", "<b c>"]);
  });

  test("refuses a job that cannot fit", async () => {
    const folder = folderForTest();
    const { code, stderr } = await folder.run(["run", "--cpus", "9999", "--", "true"]);
    expect(code).toBe(125);
    expect(stderr).toMatch(/cannot run on this machine.*9999 CPUs/);
    expectNothingLeft(folder);
  });

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ] as const)("on %s, ends the task and leaves nothing", async (signal, exitCode) => {
    const folder = folderForTest();
    const task = "trap 'echo bye; exit' TERM; sleep 99 & touch started; wait";
    const { child, done } = folder.start(["run", ...sh(task)]);
    await appears(folder, "started");
    child.kill(signal);
    expect(await done).toMatchObject({ code: exitCode, stdout: "bye\n" });
    expectNothingLeft(folder);
  });

  test("a second Ctrl-C does not wait for the grace period", async () => {
    const folder = folderForTest();
    const task = "trap 'touch asked' TERM; touch started; while :; do sleep 0.1; done";
    const { child, done } = folder.start(["run", "--grace", "1h", ...sh(task)]);
    for (const stage of ["started", "asked"]) {
      await appears(folder, stage);
      child.kill("SIGINT");
    }
    expect((await done).code).toBe(130);
    await expect.poll(() => folder.survivors(), { timeout: 30_000 }).toEqual([]);
    expectNothingLeft(folder);
  });

  test("stops quietly when its reader does", () => {
    const folder = folderForTest();
    const task = "sh -c 'while echo y; do sleep 0.01; done'";
    const result = shell(folder, `(allot run -- ${task}; echo $? >&2) | head -1`);
    expect(result).toMatchObject({ stdout: "y\n", stderr: "141\n" });
    expectNothingLeft(folder);
  });

  test("runs nothing here if a cluster is configured but down", async () => {
    const folder = folderForTest();
    await folder.ok(["up", "--embedded"]);
    await folder.ok(["down"]);
    expect(await folder.run(["run", "--", "echo", "ran"])).toMatchObject({ code: 125, stdout: "" });
    const { code, stderr } = await folder.run(["job", "list"]);
    expect(code).toBe(3);
    expect(stderr).toMatch(/allot up/);
  });
});

test("other commands say how to get a cluster", async () => {
  const { code, stdout, stderr } = await folderForTest().run(["submit", "--", "true"]);
  expect({ code, stdout }).toEqual({ code: 3, stdout: "" });
  expect(stderr).toMatch(/^allot: no cluster.*allot up.*\n$/);
});

test("every command's help has examples", async () => {
  const leaves: string[] = [];
  const visit = (command, words: string[]) => {
    const shown = command.createHelp().visibleCommands(command);
    for (const inner of command.commands.filter((one) => shown.includes(one)))
      visit(inner, [...words, inner.name()]);
    if (command.commands.length > 0) return;
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help.split("Examples:")[1]).toContain(`allot ${words.join(" ")}`);
    leaves.push(words.join(" "));
  };
  visit(createProgram({ verbatim: undefined, command: "", exitCode: 0 }), []);
  const folder = folderForTest();
  expect(await folder.ok(["job", "scale", "--help"])).toMatch(/^Usage: allot job scale/);
  expect(await folder.ok(["help", "job", "scale"])).toMatch(/^Usage: allot job scale/);
  expect(leaves).toEqual(expect.arrayContaining(["run", "job retry", "agent start", "doctor"]));
  expect(await folder.ok(["--version"])).toBe(manifest.version);
});

test("doctor gives a remedy for each missing feature", async () => {
  const checks = await folderForTest().json(["doctor"]);
  expect(checks.map(({ feature }) => feature)).toContain("cgroups");
  for (const { available, remedy } of checks) expect(remedy === null).toBe(available);
  expect(checks.map(({ feature }) => feature)).toContain("nats");
});

test("doctor names only the steps that are still to be taken", async () => {
  const { stdout } = shell(folderForTest(), "ALLOT_CRIU=/no/criu allot doctor --json");
  const checks = JSON.parse(stdout);
  const [containers, dumps] = ["containers", "dumps"].map((name) =>
    checks.find(({ feature }) => feature === name),
  );
  expect(dumps.remedy).toContain("install CRIU");
  expect(dumps.remedy.includes("get containers")).toBe(!containers.available);
  expect(`${containers.remedy}`.includes("install runc")).toBe(
    /not installed/.test(containers.detail),
  );
});

test.each([
  ["sumbit", /unknown command.*submit/],
  ["job", /Usage: allot job/],
  ["help job nope", /no command is named "job nope"/],
  ["sim replay t.swf --report .", /--report: . is a folder/],
  ["wait", /missing required argument/],
  ["wait 1 --timeout 30", /--timeout: .*30s/],
  ["job list --state done", /--state: .*succeeded/],
  ["job update 1", /nothing to change/],
  ["role set a --weight 0", /--weight: must be more than zero/],
  ["role set a --limit mem=8", /--limit mem: .*no unit/],
  ["up --agents many", /--agents: /],
  ["up --priority-weights 1,2,3", /--priority-weights: must be seven/],
  ["up --interactive-share 25", /--interactive-share: .*25%/],
  ["up --mesos-no-auth", /goes with --mesos-port/],
  ["up --policy best", /fcfs/],
  ["up --embedded --nats nats://127.0.0.1", /cannot be used with/],
  ["up --url http://127.0.0.1", /--url: /],
  ["agent start --lane cpus=1", /--lane: .*cpus=1:30s/],
  ["agent start --attribute rack", /--attribute: /],
  ["agent start --host a:80", /--host: .*no port/],
  ["framework start spark", /the only one is batch/],
  ["framework start apps", /no apps service any more: batch runs applications too/],
])("`allot %s` is bad usage", async (line, message) => {
  const { code, stdout, stderr } = await folderForTest().run(line.split(" "));
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toMatch(message);
});

test("output that cannot be written is an error", () => {
  const { code, stderr } = shell(folderForTest(), "allot doctor --json > /dev/full");
  expect(code).toBe(1);
  expect(stderr).toMatch(/^allot: cannot write the output.*\n$/);
});

test("sim replay reports on a trace", async () => {
  const folder = folderForTest();
  const row = (id, size) => `${id} 0 -1 100 ${size} -1 -1 ${size} 100 -1 1 1 1 -1 -1 -1 -1 -1\n`;
  save(folder, "t.swf", `; MaxProcs: 4\n${row(1, 4)}${row(2, 4)}${row(3, 99)}`);
  const replay = ["sim", "replay", "t.swf", "--policy", "fcfs"];
  expect(await folder.json([...replay, "--report", "t.html"])).toMatchObject({
    jobs: 2,
    meanWaitSeconds: 50,
    maxWaitSeconds: 100,
    meanBoundedSlowdown: 1.5,
    utilization: 1,
  });
  expect(read(folder, "t.html")).toContain("<svg");
  const { stdout, stderr } = await folder.run([...replay, "--procs", "8"]);
  expect(stdout).toMatch(/^Mean wait +0s$/m);
  expect(stderr).toMatch(/skipped.*1 /);
  expect((await folder.run(["sim", "replay", "absent.swf"])).code).toBe(2);
});
