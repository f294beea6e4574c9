import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ROOT } from "../support/cluster.ts";
import { save, shell } from "./support.ts";

/** In the manual, … stands for any text on one line. */
function asPattern(shown: string): RegExp {
  return new RegExp(`^${shown.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("…", ".+")}$`);
}

/** Runs the page's console blocks, having saved those that name a file in a comment. */
export function follow(cluster, page: string) {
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
