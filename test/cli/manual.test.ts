import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusterForTest, folderForTest, ROOT } from "../support/cluster.ts";
import { save, shell } from "./support.ts";

/** In the manual, … stands for any text on one line. */
function asPattern(shown: string): RegExp {
  return new RegExp(`^${shown.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("…", ".+")}$`);
}

/** Runs the page's console blocks, having saved those that name a file in a comment. */
function follow(cluster, page: string) {
  const manual = readFileSync(join(ROOT, "docs", page), "utf8");
  for (const [, language, block] of manual.matchAll(/^```(\w*)\n(.*?)^```/gms)) {
    if (language !== "console") {
      const name = /^# (\S+)$/m.exec(block)?.[1];
      if (name) save(cluster, name, block);
      continue;
    }
    for (const example of block.split(/^\$ /m).slice(1)) {
      const [line, shown] = example.split(/\n(.*)/s);
      expect(shell(cluster, `exec 2>&1; ${line}`).stdout, line).toMatch(asPattern(shown));
    }
  }
}

test.for([
  "first-steps.md",
  "operating.md",
  "mesos.md",
  "backup.md",
  "schedules.md",
  "security.md",
  "workflows.md",
])("the examples in docs/%s print what it shows", (page) => {
  const folder = folderForTest();
  follow(folder, page);
  expect(existsSync(join(folder.dir, "cluster.json"))).toBe(true);
});

test.for([
  ["jobs.md", 11],
  ["interactive.md", 2],
  ["steps.md", 3],
  ["sharing.md", 4],
  ["files.md", 1],
  ["moving.md", 1],
  ["services.md", 1],
  ["secrets.md", 1],
] as const)("the examples in docs/%s print what it shows", async ([page, jobs]) => {
  const cluster = await clusterForTest({ bus: "embedded", cpus: 2 });
  follow(cluster, page);
  expect(await cluster.json(["job", "list"])).toHaveLength(jobs);
});
