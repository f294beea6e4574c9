import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // They need what the scripts .ci/with-* provide, and CI runs them there.
    exclude: [
      ...(process.env.ALLOT_TEST_IMAGE ? [] : ["test/deploy/containers.test.ts"]),
      ...(process.env.ALLOT_TEST_PYTHON ? [] : ["test/slurm-tools/**"]),
      ...(process.env.ALLOT_TEST_TRAEFIK ? [] : ["test/outside/**"]),
      // These wait out real timeouts, so CI runs them as a step of their own.
      ...(process.env.ALLOT_TEST_PARTITIONS
        ? []
        : ["test/network/one-copy.test.ts", "test/bench/faults.test.ts"]),
    ],
    globalSetup: ["test/support/global-setup.ts"],
    setupFiles: ["test/support/strict-writes.ts"],
    // Tests wait on conditions, so these only bound a failure on a loaded machine.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // One more than a small machine has cores, as many tests spend their time waiting.
    maxWorkers: 3,
  },
});
