import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { allotBin, folderForTest, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeAsRoot, until } from "../support/wait.ts";

describeAsRoot("files on a cluster of two agents", "it hides the client's folder", () => {
  let cluster: TestCluster;
  let env: Record<string, string>;
  beforeAll(async () => {
    cluster = await startTestCluster({ agents: 2, flags: ["--file-quota", "40M"] });
    env = { ALLOT_TOKEN: await cluster.ok(["token", "create", "--user", "nobody"]) };
  });
  afterAll(() => cluster?.close());

  const read = (path: string): string => readFileSync(`${cluster.cwd}/${path}`, "utf8");
  const inSandbox = (script: string, ...flags: string[]) => [
    ...flags,
    "--cwd",
    "sandbox",
    "--",
    "sh",
    "-c",
    script,
  ];

  test("one command sends a project and runs 100 tasks, and one fetches their results", async () => {
    // The client's folder is on a disk that only the client has.
    const script = `mount -t tmpfs tmpfs "$PWD" && cd "$PWD" && mkdir -p project/data
      echo 3 > project/data/factor
      cat > project/run <<'END'
#!/bin/sh
mkdir out && echo $((ALLOT_TASK_INDEX * $(cat project/data/factor))) $ALLOT_AGENT $(id -un) > out/n
echo changed > project/data/factor
END
      chmod +x project/run
      "$@" run --array 1-100 --send project --collect out -- project/run
      "$@" fetch last results --remove
      for i in $(seq 100); do cat results/main/$i/out/n; done`;
    const args = ["--mount", "sh", "-ec", script, "sh", process.execPath, allotBin()];
    const options = {
      cwd: cluster.cwd,
      env: { ...cluster.env, ...env },
      encoding: "utf8",
    } as const;
    const [summary, ...lines] = execFileSync("unshare", args, options).trim().split("\n");
    expect(summary).toMatch(/^fetched 100 files \(.*\) of 100 tasks to results$/);
    const columns = [0, 1, 2].map((at) => lines.map((line) => line.split(" ")[at]));
    expect(columns[0]).toEqual(Array.from({ length: 100 }, (_, at) => `${3 * (at + 1)}`));
    expect([...new Set(columns[1])].sort()).toEqual(["agent-1", "agent-2"]);
    expect(new Set(columns[2])).toEqual(new Set(["nobody"]));
    expect(readdirSync(cluster.cwd)).toEqual([]);
    expect(await cluster.run(["fetch", "last"], { env })).toMatchObject({ code: 1, stdout: "" });
  });

  test("a task that leaves nothing gets none of the next one's files", async () => {
    const script = "[ $((ALLOT_TASK_INDEX % 2)) = 0 ] || echo $ALLOT_TASK_INDEX > out";
    await cluster.ok(["run", ...inSandbox(script, "--array", "1-12", "--collect", "out")], { env });
    const fetched = await cluster.json(["fetch", "last", "odd", "--remove"], { env });
    expect(fetched.map(({ files }) => files).join("")).toBe("10".repeat(6));
  });

  test("no link leads out, and a failed task keeps its files", async () => {
    writeFileSync(`${cluster.root}/secret`, "secret", { mode: 0o600 });
    const script = `mkdir -p a/b; echo log > a/b/x.log; ln -s ${cluster.root} out; ln -s b/x.log a/y.log; exit 3`;
    const patterns = ["**/*.log", "out", "out/secret"].flatMap((glob) => ["--collect", glob]);
    expect((await cluster.run(["run", ...inSandbox(script, ...patterns)], { env })).code).toBe(3);
    const { code, stderr } = await cluster.run(["fetch", "last", "links"], { env });
    expect([code, stderr]).toEqual([0, expect.stringMatching(/^allot: links.out is left out/)]);
    expect(readdirSync(`${cluster.cwd}/links`)).toEqual(["a"]);
    expect(read("links/a/y.log")).toBe("log\n");
  });

  test.each([
    ["pass the quota", "head -c 41M /dev/zero > out", /quota of 40 MiB/],
    ["cannot be read", "touch out; chmod 0 out", /out: Cannot open: Permission denied/],
  ])("results that %s fail their task", async (_, script, why) => {
    const { code, stderr } = await cluster.run(["run", ...inSandbox(script, "--collect", "out")], {
      env,
    });
    expect([code, stderr]).toEqual([125, expect.stringMatching(why)]);
    const tasks = await cluster.json(["task", "list", "last"], { env });
    expect(tasks).toMatchObject([{ state: "failed", reason: "files-not-kept" }]);
  });

  test("the library sends and fetches, a cancelled task keeps its files, and a backup has them", async () => {
    mkdirSync(`${cluster.cwd}/lib`);
    writeFileSync(`${cluster.cwd}/lib/in`, "sent");
    const client = await connect({ url: cluster.url, token: env.ALLOT_TOKEN });
    const file = { send: `${cluster.cwd}/lib/in`, collect: "out" };
    const job = await client.submit({ ...file, command: "cp in out; echo up; sleep 600" });
    for await (const _ of job.logs({ follow: true })) break;
    await job.cancel();
    expect((await job.wait()).state).toBe("cancelled");
    const dir = `${cluster.cwd}/lib/here`;
    expect(await job.fetch(dir)).toEqual([
      { component: "main", index: 0, dir, files: 1, bytes: 4, leftOut: [] },
    ]);
    const held = await client.submit({ ...file, command: "cat in", hold: true });
    await client.close();

    const backup = `${cluster.root}/backup`;
    await until(async () => {
      rmSync(backup, { force: true });
      await cluster.ok(["backup", backup]);
      return `${execFileSync("tar", ["-tf", backup])}`.includes("blobs/output");
    }, "a copy of the output");
    const other = folderForTest();
    await other.ok(["restore", backup, "--embedded"]);
    await other.ok(["up"]);
    await other.ok(["fetch", job.id]);
    expect(readFileSync(`${other.cwd}/out`, "utf8")).toBe("sent");
    await other.ok(["job", "release", held.id]);
    expect(await other.ok(["logs", "--follow", held.id])).toBe("sent");
  });

  test("a path that is not there is refused, and nothing is submitted", async () => {
    const { code, stderr } = await cluster.run(["submit", "--send", "nothing", "--", "true"]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/nothing: no such file or folder/)]);
    expect(existsSync(`${cluster.cwd}/nothing`)).toBe(false);
    expect(await cluster.json(["job", "list", "--user", "root"])).toEqual([]);
  });
});
