/** srun and salloc, on two agents of 4 CPUs over NATS. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { appears, read, save, sortedLines, untilSaved } from "../cli/support.ts";
import { startOnTerminal } from "../cli/terminal.ts";
import { describeWith } from "../support/wait.ts";
import { type SlurmCluster, startSlurmCluster } from "./cluster.ts";

let slurm: SlurmCluster;
beforeAll(async () => {
  slurm = await startSlurmCluster();
});
afterAll(() => slurm?.cluster.close());

/** Runs bash text as a batch job, and gives what it printed. */
async function inJob(flags: string, text: string): Promise<string> {
  save(slurm.cluster, "job.sh", `#!/bin/bash\n${text}\n`);
  const { code, stderr } = await slurm.bash(`sbatch --wait -o job.out ${flags} job.sh`, {
    OLD: "old",
  });
  const output = read(slurm.cluster, "job.out");
  expect(code, stderr + output).toBe(0);
  return output;
}

const lastState = () => slurm.ok("sacct -nXP -o JobName,State,ExitCode | tail -1");

describe("inside a job", () => {
  test("ranks spread over its nodes, each with its place, its own task's folders and the script's variables", async () => {
    const line =
      "echo $SLURM_NODEID.$SLURM_LOCALID/$SLURM_NTASKS $SLURM_STEP_ID $NEW$OLD $(test $SLURMD_NODENAME = $ALLOT_AGENT && echo $TMPDIR | grep -c $ALLOT_AGENT)";
    const output = await inJob(
      "-N2 -n4",
      `unset OLD; export NEW=new; srun -l sh -c '${line}'
      srun -N1 -n1 -w agent-2 sh -c 'echo step $SLURM_STEP_ID on $ALLOT_AGENT'`,
    );
    expect(sortedLines(output)).toEqual([
      ...["0: 0.0/4 0 new 1", "1: 0.1/4 0 new 1", "2: 1.0/4 0 new 1", "3: 1.1/4 0 new 1"],
      "step 1 on agent-2",
    ]);
  });

  test("steps share its nodes, and one that does not fit waits for its siblings", async () => {
    const output = await inJob(
      "-N2 -n2",
      `for i in 1 2 3; do srun -N1 -n1 --exact sh -c 'touch on-$ALLOT_AGENT; ${untilSaved("go")}' 2>> notices & done
      until [ -e on-agent-1 -a -e on-agent-2 ] && grep -q 'temporarily disabled' notices; do sleep 0.02; done
      srun --overlap -n1 touch go; wait; grep -c 'Step created' notices`,
    );
    expect(output).toBe("1\n");
  });

  test("files follow their patterns, and failures are told in Slurm's words", async () => {
    const output = await inJob(
      "-N1 -n2",
      `echo in > input; srun -i input -o 'out/%s-%2t.txt' cat; grep . out/*
      srun -l -o both.txt sh -c 'echo $SLURM_PROCID >&2; exit $((3 * SLURM_PROCID))'; echo $?; sort both.txt
      srun -n3 true; srun -n1 no-such-program 2>/dev/null; echo $?`,
    );
    expect(output.split("\n")).toEqual([
      ...["out/0-00.txt:in", "out/0-01.txt:in"],
      expect.stringMatching(/^srun: error: \S+: task 1: Exited with exit code 3$/),
      ...["3", "0: 0", "1: 1"],
      expect.stringMatching(
        /^srun: error: Unable to create step for job \d+: More processors requested/,
      ),
      ...["2", ""],
    ]);
  });

  test("signals to srun or the job reach every rank, and a killed srun takes its ranks with it", async () => {
    const rank =
      'for s in USR1 USR2; do trap "touch $s-$SLURM_PROCID" $s; done; echo $$ > up-$SLURM_PROCID; while :; do sleep 0.02; done';
    const output = await inJob(
      "-N2",
      `both() { until [ -e $1-0 -a -e $1-1 ]; do sleep 0.02; done; }
      srun sh -c '${rank}' 2>/dev/null & both up
      kill -USR1 $!; both USR1; scancel -s USR2 $SLURM_JOB_ID; both USR2
      disown; kill -KILL $!; srun -Q true
      while kill -0 $(cat up-1) 2>/dev/null; do sleep 0.02; done; echo over`,
    );
    expect(output).toBe("over\n");
  });
});

describe("outside a job", () => {
  test("srun makes one, feeds every rank, and ends it with its own exit code", async () => {
    const { code, stdout, stderr } = await slurm.bash(
      "echo in | srun -Q -N2 -l sh -c 'cat; exit 4'",
    );
    expect({ code, lines: sortedLines(stdout) }, stderr).toEqual({
      code: 4,
      lines: ["0: in", "1: in"],
    });
    expect(await lastState()).toBe("sh|FAILED|4:0");
    expect(await slurm.bash("srun -N3 true")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Unable to allocate resources"),
    });
  });

  test("salloc runs its command here, where srun finds the job", async () => {
    const { stdout, stderr } = await slurm.bash(
      `salloc -N2 sh -c 'echo "$SLURM_JOB_NUM_NODES[$ALLOT_AGENT]"; srun printenv ALLOT_AGENT'`,
    );
    expect(sortedLines(stdout)).toEqual(["2[]", "agent-1", "agent-2"]);
    expect(stderr).toMatch(
      /Granted job allocation (\d+)\nsalloc: Relinquishing job allocation \1\n$/,
    );
    expect(await lastState()).toBe("sh|COMPLETED|0:0");
  });

  test("a job with no shell serves srun --jobid, and keeps others waiting until it is cancelled", async () => {
    const [id] = /\d+$/.exec(await slurm.ok("salloc --no-shell -N2 -n8 2>&1"));
    expect(await slurm.ok(`srun --jobid ${id} -n8 printenv SLURM_JOB_ID | uniq -c`)).toBe(
      `8 ${id}`,
    );
    const waiting = slurm.bash(
      "srun true 2> >(tee waits >&2; :) & until grep -qs queued waits; do sleep 0.02; done; touch queued; wait $!",
    );
    await appears(slurm.cluster, "queued");
    await slurm.ok(`scancel ${id}`);
    expect(await waiting).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("has been allocated resources"),
    });
  });
});

describeWith("srun --pty", ["script"], () => {
  test("gives a shell on the job's node", async () => {
    const { cluster } = slurm;
    const { type, shows, isRaw } = startOnTerminal(
      cluster,
      "-w agent-2 --pty sh",
      `${cluster.root}/bin/srun`,
    );
    await isRaw();
    type('echo "$ALLOT_AGENT $(stty size) $(srun echo inner < /dev/null)"; exit 6\r');
    await shows("agent-2 30 100 inner\r\n");
    await shows("code 6 restored.");
  });
});
