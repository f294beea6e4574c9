import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusterForTest, ROOT } from "../support/cluster.ts";
import { save, shell } from "./support.ts";

/** In the manual, … stands for any text on one line. */
function asPattern(shown: string): RegExp {
  return new RegExp(`^${shown.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("…", ".+")}$`);
}

test.for([
  ["jobs.md", 9],
  ["interactive.md", 2],
] as const)("the examples in docs/%s print what it shows", async ([page, jobs]) => {
  const cluster = await clusterForTest({ bus: "embedded", cpus: 2 });
  const manual = readFileSync(join(ROOT, "docs", page), "utf8");
  for (const [, language, block] of manual.matchAll(/^```(\w*)\n(.*?)^```/gms)) {
    if (language !== "console") {
      save(cluster, /^# (\S+)$/m.exec(block)[1], block);
      continue;
    }
    for (const example of block.split(/^\$ /m).slice(1)) {
      const [line, shown] = example.split(/\n(.*)/s);
      expect(shell(cluster, `exec 2>&1; ${line}`).stdout, line).toMatch(asPattern(shown));
    }
  }
  expect(await cluster.json(["job", "list"])).toHaveLength(jobs);
});
