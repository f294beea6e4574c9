import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith } from "../support/wait.ts";

const EXAMPLE = join(ROOT, "examples/mpi");
const N = 1_000_000n;
const SUM_OF_SQUARES = (N * (N + 1n) * (2n * N + 1n)) / 6n;

const ENV = [
  "OMPI_ALLOW_RUN_AS_ROOT=1",
  "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
  "OMPI_MCA_btl_tcp_if_include=lo",
  "OMPI_MCA_oob_tcp_if_include=lo",
].flatMap((setting) => ["--env", setting]);

// Every task leads a session, so a rank's session tells which task it descends from.
const NAME_THE_TASK = `
  read -r _ _ _ _ _ session _ </proc/$$/stat
  task=$(tr '\\0' '\\n' </proc/$session/environ | sed -n 's/^ALLOT_TASK_INDEX=//p')
  cmp /proc/$$/cgroup /proc/$session/cgroup && echo "task $task: $(./allreduce)"`;

describeWith("Open MPI", ["gcc", "mpicc", "mpirun"], () => {
  let cluster: TestCluster;

  beforeAll(async () => {
    cluster = await startTestCluster({ agents: 3, cpus: 2 });
    execFileSync("mpicc", ["-o", "allreduce", join(EXAMPLE, "allreduce.c")], { cwd: cluster.cwd });
  });
  afterAll(() => cluster?.close());

  function mpirun(flags: string[], script: string) {
    const command = [join(EXAMPLE, "gang-mpirun.mjs"), "sh", "-c", script];
    return cluster.run(["run", ...flags, ...ENV, "--", ...command]);
  }

  test.each([
    { ranks: 3, perAgent: 1 },
    { ranks: 4, perAgent: 2 },
  ])(
    "each of $ranks ranks runs in its own task, $perAgent to an agent",
    async ({ ranks, perAgent }) => {
      const flags = ["--gang", `${ranks}`, "--max-per-agent", `${perAgent}`];
      const { code, stdout, stderr } = await mpirun(flags, NAME_THE_TASK);
      expect(code, stderr).toBe(0);
      const tasks = await cluster.json(["task", "list", "last"]);
      expect(new Set(tasks.map(({ agent }) => agent)).size).toBeGreaterThanOrEqual(
        ranks / perAgent,
      );
      expect(stdout.match(/task \d*: rank .*/g)?.sort()).toEqual(
        tasks.map(
          ({ index, agent }) =>
            `task ${index}: rank ${index} of ${ranks} on ${agent}: the sum is ${SUM_OF_SQUARES}`,
        ),
      );
    },
  );

  test("a rank that fails ends the whole gang", async () => {
    const script = '[ "$OMPI_COMM_WORLD_RANK" = 2 ] && exit 7; exec ./allreduce';
    const { code, stderr } = await mpirun(["--gang", "3"], script);
    expect(code).toBe(1);
    expect(stderr).toMatch(/task 0 failed: exit code 7/);
    const { state, counts } = await cluster.json(["job", "show", "last"]);
    expect({ state, running: counts.running }).toEqual({ state: "failed", running: 0 });
    expect(cluster.survivors().filter(({ command }) => /allreduce|orted/.test(command))).toEqual(
      [],
    );
  });
});
