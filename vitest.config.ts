import { defineConfig } from "vitest/config";

/** Slow, and in need of nats-server, root, a browser, runc, Slurm, npm's registry or git history. */
const WITH_TOOLS = [
  "test/cluster/!(work).test.ts",
  "test/dashboard/browser*.test.ts",
  "test/examples/mpi.test.ts",
  "test/{files,frameworks-library,images}/cluster.test.ts",
  "test/gateway/users.test.ts",
  "test/host/{container,dump,users}.test.ts",
  "test/isolation/*.test.ts",
  "test/mesos/failover.test.ts",
  "test/network/{bus-users,deploying,growing,joining,moving,reach,rotation,tracing}.test.ts",
  "test/protocol/first-release.test.ts",
  "test/runtime/{damage,nats-cluster,power-loss}.test.ts",
  "test/sbatch/slurm.test.ts",
  "test/upgrade/{joined,rolling,stored}.test.ts",
];

/**
 * These start no process and change nothing global. So a worker keeps its modules from one file to
 * the next, and need not load and compile the simulator anew for each.
 */
const PURE = [
  "test/{actors,allocator,chaos,job-file,model,simulator,statecharts}/*.test.ts",
  "test/apps/!(cluster|services).test.ts",
  "test/batch/!(upgrade).test.ts",
  "test/experiments/!(command).test.ts",
];

/** `npm test` leaves out `WITH_TOOLS`, and `npm run test:tools` runs them. By path, any test can be run. */
const script = process.env.npm_lifecycle_event;

const SHARED = {
  setupFiles: ["test/support/strict-writes.ts"],
  // Tests wait on conditions, so these only bound a failure on a loaded machine.
  testTimeout: 120_000,
  hookTimeout: 180_000,
};

const real = {
  name: "real",
  include: script === "test:tools" ? WITH_TOOLS : ["test/**/*.test.ts"],
  exclude: [
    ...PURE,
    ...(script === "test" ? WITH_TOOLS : []),
    // These need what the scripts .ci/with-* provide, and CI runs them there.
    ...(process.env.ALLOT_TEST_IMAGE ? [] : ["test/deploy/containers.test.ts"]),
    ...(process.env.ALLOT_TEST_PYTHON ? [] : ["test/slurm-tools/**"]),
    ...(process.env.ALLOT_TEST_TRAEFIK ? [] : ["test/outside/**"]),
    // These wait out real timeouts, so CI runs them as a step of their own.
    ...(process.env.ALLOT_TEST_PARTITIONS
      ? []
      : ["test/network/{lifetime,one-copy}.test.ts", "test/bench/faults.test.ts"]),
  ],
};

const pure = { name: "pure", include: script === "test:tools" ? [] : PURE, isolate: false };

export default defineConfig({
  test: {
    projects: [pure, real].map((project) => ({ test: { ...SHARED, ...project } })),
    globalSetup: ["test/support/global-setup.ts"],
    // One more than a small machine has cores, as many tests spend their time waiting.
    maxWorkers: 3,
  },
});
