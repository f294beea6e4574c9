/** From srun's options to ranks on nodes, through the executor's own count of what is free. */
import { describe, expect, test } from "vitest";
import { fitClaim } from "../../src/actors/executor/step-shares.ts";
import type { Grant } from "../../src/protocol/steps.ts";
import { readJobOptions } from "../../src/slurm/job-options.ts";
import { layoutOf, shapeOf } from "../../src/slurm/steps/layout.ts";
import { readStepOptions } from "../../src/slurm/steps/options.ts";
import { PmiServer } from "../../src/slurm/steps/pmi.ts";

/** A job of 10 tasks: 4 on `a`, 4 on `b` and 2 on `c`, with 2 GPUs on each node. */
const allocation = {
  job: { id: "1" },
  variables: {},
  nodes: Object.entries({ a: 4, b: 4, c: 2 }).map(([name, cpus]) => ({
    ...{ name, cpus, gpus: 2, tasks: cpus },
    place: { place: name, agent: `agent-${name}` },
  })),
} as never;

/** Like `a:0,1 b:2`, with any GPUs after a slash. */
function lay(line: string, held: Grant[] = []): string {
  const { directives } = readJobOptions("srun", line.split(" ").filter(Boolean));
  const options = readStepOptions(
    new Map([["ntasks", { value: "10", place: "SLURM_NTASKS" }], ...directives]),
  );
  const shape = shapeOf(allocation, options);
  const named = ({ place, ...share }) => ({ ...share, task: place }) as never;
  const grants = fitClaim(
    { wants: shape.claim.wants.map(named), among: shape.claim.among.map(named) },
    held,
  );
  if (grants === undefined) return "waits";
  const granted = grants.map(({ task, gpus }) => ({ place: task, gpus }));
  return layoutOf(allocation, options, shape, granted)
    .map(({ node, ranks, gpus }) => `${node.name}:${ranks}${gpus ? `/${gpus}` : ""}`)
    .join(" ");
}

test.each([
  ["", "a:0,1,2,3 b:4,5,6,7 c:8,9"],
  ["-n9", "a:0,1,2,3 b:4,5,6 c:7,8"],
  ["-n2", "a:0 b:1"],
  ["-n5 -m cyclic", "a:0,3 b:1,4 c:2"],
  ["--ntasks-per-node=1", "a:0 b:1 c:2"],
  ["-n4 --ntasks-per-node=2", "a:0,1 b:2,3"],
  ["-n5 -c2", "a:0,1 b:2,3 c:4"],
  ["-w c", "c:0,1"],
  ["-N2 -n2 -w agent-c", "a:0 c:1"],
  ["-n2 -x a", "b:0 c:1"],
  ["-N1 -n1 -r1", "b:0"],
  ["-N1 -n6 -O", "a:0,1,2,3,4,5"],
  ["-n2 --gres=gpu:a100:2", "a:0/0,1 b:1/0,1"],
])("srun %s runs on %s", (line, expected) => {
  expect(lay(line)).toBe(expected);
});

test.each([
  ["-N1 -n2", "b:0,1"],
  ["-N1 -n1 --gpus-per-task=1", "a:0/1"],
  ["-N1 -n1 --gres=gpu:2", "b:0/0,1"],
  ["-n1 -w a --whole", "waits"],
  ["", "waits"],
  ["--overlap", "a:0,1,2,3 b:4,5,6,7 c:8,9"],
])("beside a step with 3 CPUs and a GPU of a, srun %s: %s", (line, expected) => {
  expect(lay(line, [{ task: "a", cpus: 3, gpus: [0] }])).toBe(expected);
});

test.each([
  ["-n11", "More processors requested"],
  ["-N4", "Only allocated 3 nodes asked for 4"],
  ["-w d", "node configuration is not available"],
  ["-n1 --gpus-per-task=3", "Invalid generic resource"],
  ["-n x", '--ntasks: "x" is not a whole number'],
  ["--multi-prog --mpi=none", "--multi-prog is not supported"],
  ["--mpi=pmix", "use mpirun"],
])("srun %s is refused", (line, message) => {
  expect(() => lay(line)).toThrow(message);
});

describe("PMI", () => {
  function world(nodes: number[]) {
    const said: string[] = [];
    const server = new PmiServer("w", nodes, {
      send: (rank, line) => said.push(`${rank} ${line.trim()}`),
      abort: (why, code) => said.push(`abort ${code}: ${why}`),
    });
    return {
      said,
      server,
      hear: (rank: number, text: string) => server.hear(rank, Buffer.from(text)),
    };
  }

  test("tells where ranks are, even when a request comes in pieces", () => {
    const { said, hear } = world([0, 0, 1, 1, 2]);
    hear(4, "cmd=get kvsname=w key=PMI_proc");
    hear(4, "ess_mapping\n");
    expect(said).toEqual(["4 cmd=get_result rc=0 msg=success value=(vector,(0,2,2),(2,1,1))"]);
  });

  test.each([
    ["cmd=abort exitcode=9\n", "abort 9: task 0 called MPI_Abort"],
    ["cmd=init pmi_version=2 pmi_subversion=0\n", "needs version 2 of PMI"],
    ["mcmd=spawn\nnprocs=2\n", "asks PMI for spawn"],
  ])("ends the step on %j", (request, why) => {
    const { said, hear } = world([0, 1]);
    hear(0, request);
    expect(said).toEqual([expect.stringContaining(why)]);
  });

  test("ends the step when a rank fails before its finalize, and not after", () => {
    const { said, server, hear } = world([0, 1]);
    hear(0, "cmd=init pmi_version=1\ncmd=finalize\n");
    hear(1, "cmd=init pmi_version=1\n");
    for (const rank of [0, 1]) server.exited(rank, true);
    expect(said.filter((line) => line.startsWith("abort"))).toEqual([
      expect.stringContaining("task 1 ended without"),
    ]);
  });
});
