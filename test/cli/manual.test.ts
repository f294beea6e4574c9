import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusterForTest, folderForTest } from "../support/cluster.ts";
import { follow } from "./manual.ts";

test.for(["../README.md", "first-steps.md"])("the examples in %s print what it shows", (page) => {
  const folder = folderForTest();
  // These pages show all that `up` prints, which is a line more where it finds no nats-server.
  folder.env.ALLOT_EMBEDDED = "true";
  follow(folder, page);
  expect(existsSync(join(folder.dir, "cluster.json"))).toBe(true);
});

test.for(["operating.md", "mesos.md", "backup.md", "schedules.md", "security.md", "workflows.md"])(
  "the examples in docs/%s print what it shows",
  (page) => {
    const folder = folderForTest();
    follow(folder, page);
    expect(existsSync(join(folder.dir, "cluster.json"))).toBe(true);
  },
);

test.for([
  ["jobs.md", 11],
  ["interactive.md", 2],
  ["steps.md", 3],
  ["sharing.md", 8],
  ["files.md", 1],
  ["moving.md", 1],
  ["services.md", 1],
  ["secrets.md", 1],
] as const)("the examples in docs/%s print what it shows", async ([page, jobs]) => {
  const cluster = await clusterForTest({ bus: "embedded", cpus: 2 });
  follow(cluster, page);
  expect(await cluster.json(["job", "list"])).toHaveLength(jobs);
});
