import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { detectIsolation } from "../../src/host/agent/detect.ts";
import { checkHost } from "../../src/host/agent/doctor.ts";
import { CgroupPool } from "../../src/host/isolation/cgroup.ts";
import { killUnder, OpenFiles, removeCgroups } from "../../src/host/isolation/cgroup-files.ts";
import { controlsV2 } from "../../src/host/isolation/cgroup-v2.ts";
import { tightestSupply } from "../../src/host/isolation/memory-supply.ts";
import { findHierarchy, findOwnCgroups, limitsOf } from "../../src/host/isolation/own-cgroups.ts";
import { cloneLauncher } from "../../src/host/launch/clone.ts";
import { loadLibc } from "../../src/host/system/libc.ts";
import { describeAsRoot, tempDir, until } from "../support/wait.ts";
import { isAlive, sh, startHost } from "./support.ts";

const MIB = 2 ** 20;
const mem = (mib) => ({ resources: { cpus: 1000, mem: mib * 1000 } });
const fill = (mib) => `dd if=/dev/zero of=/dev/null bs=${mib}M count=1`;
const read = (path) => readFileSync(path, "utf8");

describeAsRoot("real cgroups", "makes cgroups", () => {
  test("are detected", async () => {
    expect(detectIsolation()).toMatch(/^cgroup-v[12]$/);
    expect(await checkHost()).toContainEqual(
      expect.objectContaining({ feature: "cgroups", available: true, remedy: null }),
    );
  });

  test("hold one task each, under the service's own, with weight and a process cap", async () => {
    const before = read("/proc/self/cgroup");
    const { spawn, cgroups } = startHost();
    const settings = [];
    for (const cpus of [500, 2000]) {
      const pid = await spawn(sh("echo $$; exec sleep 600"), { resources: { cpus } }).line();
      const own = findOwnCgroups(read(`/proc/${pid}/cgroup`));
      const v1 = own.has("memory");
      const folder = (controller) => own.get(v1 ? controller : "").folder;
      expect(cgroups()).toContain(folder("memory").replace(/\/\d+$/, ""));
      expect(read(`${folder("memory")}/cgroup.procs`)).toBe(`${pid}\n`);
      const weight = read(`${folder("cpu")}/cpu.${v1 ? "shares" : "weight"}`) / (v1 ? 1024 : 100);
      settings.push([weight, Number(read(`${folder("pids")}/pids.max`))]);
    }
    expect(settings).toEqual([
      [0.5, 4096],
      [2, 8192],
    ]);
    expect(read("/proc/self/cgroup")).toBe(before);
  });

  test.each([true, false])("end a task that passes its memory (koffi: %s)", async (koffi) => {
    const { run } = startHost({ koffi });
    const slot = { slot: "one" };
    expect((await run(sh(fill(1)), { ...slot, ...mem(32) })).exitCode).toBe(0);
    expect((await run(sh(fill(48)), slot)).exitCode).toBe(0);
    // The kernel kills only dd, and the shell would carry on.
    const result = await run(sh(`sleep 0.05; ${fill(96)}; sleep 600`), { ...slot, ...mem(32) });
    expect(result).toMatchObject({ reason: "out-of-memory", exitCode: 137 });
    expect(result.message).toContain("32 MiB");
    expect((await run(sh("kill -9 $$"), { ...slot, ...mem(32) })).reason).toBe("signal");
  });

  test("spare the executor, however small the limit", async () => {
    const { run } = startHost();
    for (let round = 0; round < 5; round++) {
      expect((await run(sh(`${fill(8)}; sleep 600`), mem(0.01))).reason).toBe("out-of-memory");
    }
  });

  test("measure each task alone", async () => {
    const { run } = startHost();
    const spin = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done";
    const busy = (await run(sh(spin))).usage;
    const idle = (await run(["true"])).usage;
    const large = (await run(sh(fill(48)))).usage;
    const small = (await run(["true"])).usage;
    expect(busy.cpuMs).toBeGreaterThan(2 * idle.cpuMs + 10);
    expect(large.peakMemBytes).toBeGreaterThan(48 * MIB);
    expect(small.peakMemBytes).toBeLessThan(16 * MIB);
  });

  test("catch descendants that called setsid, even while they fork", async () => {
    const forks = "echo $$; for i in $(seq 200); do setsid sleep 600 & done; wait";
    const task = startHost().spawn(sh('setsid sh -c "$1" &', forks));
    expect((await task.exited()).lingering).toBe(true);
    const pid = Number(await task.line());
    const own = findOwnCgroups(read(`/proc/${pid}/cgroup`));
    task.signal("SIGKILL");
    await task.gone();
    expect(isAlive(pid)).toBe(false);
    expect(existsSync((own.get("pids") ?? own.get("")).folder)).toBe(false);
  });

  test("kill a task that is forking before it can fail in its own way", async () => {
    const { spawn } = startHost();
    for (let round = 0; round < 40; round++) {
      const task = spawn(sh("echo; while :; do (:); done"));
      await task.line();
      task.signal("SIGKILL");
      await task.gone();
      expect(task.heard("exited").exit).toMatchObject({ reason: "signal", exitCode: 137 });
      expect(task.output("stderr")).toBe("");
    }
  });

  test("are reused, and removed on close", async () => {
    const { run, close, cgroups } = startHost();
    const first = await run(["cat", "/proc/self/cgroup"]);
    expect((await run(["cat", "/proc/self/cgroup"])).stdout).toBe(first.stdout);
    expect(cgroups().filter(existsSync)).not.toEqual([]);
    await close();
    expect(cgroups().filter(existsSync)).toEqual([]);
  });

  // A hybrid system has this hierarchy too, though with no controllers.
  test("of version 2 admit, freeze and kill", async () => {
    const home = findOwnCgroups().get("").folder;
    const folder = `${home}/allot-test-${process.pid}`;
    mkdirSync(folder);
    const files = new OpenFiles();
    onTestFinished(async () => {
      await until(() => killUnder([folder]), "an empty cgroup");
      files.close();
      removeCgroups([folder]);
    });
    const controls = controlsV2(home, folder, files);
    const launch = { program: "/bin/sleep", argv: ["sleep", "600"], env: new Map(), cwd: "/" };
    let ending = null;
    const launcher = cloneLauncher(loadLibc());
    const entrance = { fds: controls.inside() };
    const pid = launcher({ ...launch, stdio: [0, 1, 2], entrance }, (how) => {
      ending = how;
    });
    launcher.settle();
    expect(read(`${folder}/cgroup.procs`)).toBe(`${pid}\n`);
    expect(controls.isEmpty()).toBe(false);
    controls.setFrozen(true);
    await until(() => read(`${folder}/cgroup.events`).includes("frozen 1"), "the freeze");
    killUnder([folder]);
    expect(await until(() => ending, "its end")).toEqual({ type: "signal", signal: 9 });
    await until(() => controls.isEmpty(), "an empty cgroup");
    expect(controls.cpuMs()).toBeGreaterThan(0);
  });
});

function lay(root, files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(`${root}/${path}`.replace(/\/[^/]*$/, ""), { recursive: true });
    writeFileSync(`${root}/${path}`, text);
  }
}

describe("the documented files of version 2", () => {
  function service(files = {}) {
    const root = tempDir();
    const folder = `${root}/allot.service`;
    lay(folder, {
      "cgroup.type": "domain\n",
      "cgroup.controllers": "cpuset cpu io memory pids\n",
      "cgroup.subtree_control": "",
      "cgroup.procs": `${process.pid}\n`,
      ...files,
    });
    const mountinfo = `30 23 0:26 / ${root} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n`;
    const own = (path = "") => findOwnCgroups(`0::/allot.service${path}\n`, mountinfo);
    return { root, folder, own };
  }

  test("the services step aside, so that controllers can be handed down", () => {
    const { folder, own } = service({
      "allot-services/cgroup.procs": "",
      "pool/cgroup.controllers": "cpu memory pids\n",
      "pool/cgroup.subtree_control": "",
    });
    const hierarchy = findHierarchy(own());
    expect(hierarchy).toMatchObject({ isolation: "cgroup-v2", parents: [folder] });
    hierarchy.prepare("pool");
    expect(read(`${folder}/allot-services/cgroup.procs`)).toBe(String(process.pid));
    expect(read(`${folder}/cgroup.subtree_control`)).toBe("+cpu +memory +pids");
    expect(read(`${folder}/pool/cgroup.subtree_control`)).toBe("+cpu +memory +pids");
    expect(findHierarchy(own("/allot-services")).parents).toEqual([folder]);
  });

  test("a cgroup that lacks memory, or holds other programs, is left alone", async () => {
    const lacking = service({ "cgroup.controllers": "cpu pids\n" });
    expect(findHierarchy(lacking.own()).obstacle).toMatch(/lacks the memory controller/);
    const { spawn } = startHost();
    const node = [process.execPath, "-e", "console.log(process.pid); setInterval(Date, 1000)"];
    for (const command of [sh("echo $$; exec sleep 600"), node]) {
      const stranger = await spawn(command).line();
      const shared = service({ "cgroup.procs": `${process.pid}\n${stranger}\n` });
      expect(findHierarchy(shared.own()).obstacle).toMatch(/shared with other programs/);
    }
  });

  /** A pool whose cgroups have only the memory controller, as on Linux before 5.19. */
  function oldPool() {
    const { folder, own } = service({ "cgroup.controllers": "memory\n" });
    const hierarchy = findHierarchy(own());
    const made = [];
    const controls = (path, files) => {
      made.push(`${folder}/${path}`);
      const empty = ["cgroup.procs", "cpu.stat", "memory.max", "memory.oom.group", "memory.events"];
      lay(made.at(-1), Object.fromEntries(empty.map((name) => [name, ""])));
      return hierarchy.controls(path, files);
    };
    const pool = new CgroupPool({ ...hierarchy, controls });
    onTestFinished(() => pool.close());
    const start = ({ resources }) => {
      const enclosure = pool.enclose(resources, "ann");
      enclosure.admit(resources, () => undefined);
      return enclosure;
    };
    return { folder, made, start };
  }

  test("memory is limited without the cpu controller", () => {
    const { folder, made, start } = oldPool();
    start(mem(32));
    expect(read(`${folder}/cgroup.subtree_control`)).toBe("+memory");
    expect(read(`${made[0]}/memory.max`)).toBe(String(32 * MIB));
  });

  test.each([true, false])("a kill is not passed on to the next task (seen: %s)", (isSeen) => {
    const { made, start } = oldPool();
    const first = start(mem(0));
    lay(made[0], { "memory.events": "max 0\noom 0\noom_kill 1\n" });
    if (isSeen) expect(first.outOfMemory()).toBe("shortage");
    first.release();
    const next = start(mem(32));
    expect(next.outOfMemory()).toBeUndefined();
    lay(made.at(-1), { "memory.events": "max 5\noom 1\noom_kill 2\n" });
    expect(next.outOfMemory()).toBe("limit");
  });

  test("what is free is the least that the machine and any cgroup above has left", () => {
    const stat = (anon) => `anon ${anon * MIB}\nfile ${90 * MIB}\nshmem ${10 * MIB}\n`;
    const { root, folder, own } = service({
      "memory.max": `${200 * MIB}`,
      "memory.stat": stat(40),
    });
    const free = (available, swap = 0) => {
      const meminfo = `MemTotal: 1048576 kB\nMemAvailable: ${available * 1024} kB\nSwapFree: ${swap * 1024} kB`;
      return tightestSupply(own(), meminfo).freeBytes / MIB;
    };
    expect([free(900), free(100), free(100, 20), free(900, 20)]).toEqual([150, 100, 120, 170]);
    lay(folder, { "memory.swap.max": "0\n", "memory.swap.current": "0\n" });
    expect(free(900, 20)).toBe(150);
    lay(root, { "memory.max": "max\n", "memory.high": `${500 * MIB}`, "memory.stat": stat(460) });
    expect(free(900)).toBe(30);
  });

  test("limits are written, and measurements read", () => {
    const folder = tempDir();
    const written = ["cpu.weight", "pids.max", "memory.max", "memory.swap.max", "memory.oom.group"];
    lay(folder, {
      ...Object.fromEntries(written.map((name) => [name, ""])),
      "memory.events": "low 0\nhigh 0\nmax 9\noom 2\noom_kill 1\noom_group_kill 3\n",
      "memory.peak": "123456\n",
      "cpu.stat": "usage_usec 2500\nuser_usec 2000\nsystem_usec 500\n",
    });
    const files = new OpenFiles();
    onTestFinished(() => files.close());
    const controls = controlsV2(folder, folder, files);
    const values = () => written.map((name) => read(`${folder}/${name}`));
    controls.setLimits({ cpus: 2.5, processes: 99 });
    controls.limitMemory(MIB);
    expect(values()).toEqual(["250", "99", "1048576", "0", "1"]);
    controls.setLimits({ cpus: 0.001, processes: 99 });
    controls.limitMemory(undefined);
    expect(values()).toEqual(["1", "99", "max", "max", "0"]);
    expect([controls.oomKills(), controls.cpuMs(), controls.takePeakBytes()]).toEqual([
      1, 2.5, 123456,
    ]);
    rmSync(`${folder}/memory.peak`);
    expect(controlsV2(folder, folder, files).takePeakBytes()).toBeUndefined();
  });

  test("the tightest limit above the service bounds its resources", () => {
    const { root, own } = service({ "cpu.max": "150000 100000\n", "memory.max": "max\n" });
    lay(root, { "cpu.max": "max 100000\n", "memory.max": `${64 * MIB}\n` });
    expect(limitsOf(own())).toEqual({ cpus: 1.5, memBytes: 64 * MIB });
  });
});

test("version 1 limits are found in a container that sees only its own part", () => {
  const root = tempDir();
  lay(root, {
    "c pu/cpu.cfs_quota_us": "50000\n",
    "c pu/cpu.cfs_period_us": "100000\n",
    "c pu/inner/cpu.cfs_quota_us": "-1\n",
    "c pu/inner/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": `${MIB}\n`,
  });
  const own = findOwnCgroups(
    "2:cpu,cpuacct:/box/inner\n1:memory:/box\n",
    `1 0 0:1 /box ${root}/c\\040pu rw - cgroup cgroup rw,cpu,cpuacct\n` +
      `2 0 0:2 /box ${root}/memory rw - cgroup cgroup rw,memory\n`,
  );
  expect(limitsOf(own)).toEqual({ cpus: 0.5, memBytes: MIB });
  expect(findHierarchy(own).obstacle).toMatch(/freezer, pids/);
});
