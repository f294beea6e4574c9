/** Real MPI programs across two agents. Each MPI is called by its own name, whichever is the default. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { read, save } from "../cli/support.ts";
import { type SlurmCluster, startSlurmCluster } from "../slurm/cluster.ts";
import { ROOT } from "../support/cluster.ts";
import { describeWith } from "../support/wait.ts";

const N = 1_000_000n;
const SUM_OF_SQUARES = (N * (N + 1n) * (2n * N + 1n)) / 6n;

const ENV = {
  OMPI_ALLOW_RUN_AS_ROOT: "1",
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1",
  OMPI_MCA_btl: "self,tcp",
  OMPI_MCA_btl_tcp_if_include: "lo",
  OMPI_MCA_oob_tcp_if_include: "lo",
};

describeWith("MPI", ["gcc", "mpicc.mpich", "mpicc.openmpi", "mpirun.openmpi"], () => {
  let slurm: SlurmCluster;

  beforeAll(async () => {
    slurm = await startSlurmCluster();
    for (const mpi of ["mpich", "openmpi"]) {
      const source = join(ROOT, "examples/mpi/allreduce.c");
      execFileSync(`mpicc.${mpi}`, ["-o", mpi, source], { cwd: slurm.cluster.cwd });
    }
  });
  afterAll(() => slurm?.cluster.close());

  async function onTwoNodes(line: string) {
    save(
      slurm.cluster,
      "job.sh",
      `#!/bin/sh\n#SBATCH -N2 --ntasks-per-node=2 -o job.out\n${line}\n`,
    );
    const { code } = await slurm.bash("sbatch --wait job.sh", ENV);
    return { code, output: read(slurm.cluster, "job.out") };
  }

  test.each(["srun ./mpich", "mpirun.openmpi ./openmpi"])(
    "%s is one world of four ranks",
    async (line) => {
      const { code, output } = await onTwoNodes(line);
      expect(code, output).toBe(0);
      const ranks = [...output.matchAll(/rank (\d) of 4 on (agent-\d): the sum is (\d+)/g)];
      expect(ranks.map(([, rank]) => rank).sort(), output).toEqual(["0", "1", "2", "3"]);
      expect(ranks.map(([, , agent]) => agent).sort()).toEqual([
        "agent-1",
        "agent-1",
        "agent-2",
        "agent-2",
      ]);
      expect(new Set(ranks.map(([, , , sum]) => sum))).toEqual(new Set([`${SUM_OF_SQUARES}`]));
    },
  );

  test("a rank that never joins ends the others, which would wait for ever", async () => {
    const { code, output } = await onTwoNodes(
      "srun sh -c '[ $SLURM_PROCID = 3 ] && exit 7; exec ./mpich'",
    );
    expect(output).toContain("task 3 ended while others waited for it in MPI");
    expect(code).toBe(7);
  });

  test("an Open MPI program under srun fails, and is not four worlds of one", async () => {
    const { code, output } = await onTwoNodes("srun ./openmpi");
    expect(output).not.toContain("of 1 on");
    expect(code).not.toBe(0);
  });
});
