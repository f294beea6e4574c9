import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { compare, peer } from "../../bench/support/compare.ts";

test("contenders take turns, and medians are held to the best peer that ran", async () => {
  vi.spyOn(console, "error").mockImplementation(() => {});
  const folder = mkdtempSync(join(tmpdir(), "allot-peers-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const script = `#!/bin/sh
echo '{"workload":"many","rate":'$N',"noiseCores":0.4}'
echo '{"workload":"one","ms":2,"noiseCores":0}'`;
  writeFileSync(join(folder, "quick.sh"), script, { mode: 0o755 });
  const rates = [900, 100, 300];
  const { figures, text } = await compare({
    title: "Tasks",
    columns: { rate: "tasks/s", ms: "ms" },
    contenders: {
      quick: peer(folder, "quick", { WORKLOADS: "many,one", N: 200 }),
      slow: () => ({ rate: 10, ms: 50 }),
      absent: peer(undefined, "absent", { WORKLOADS: "many" }),
      allot: () => ({ rate: rates.shift(), ms: 3 }),
    },
    targets: [
      { figure: "rate", atLeast: 1.5, times: ["slow", "quick"] },
      { figure: "ms", atMost: 1, times: ["slow", "quick"] },
      { figure: "ms", atMost: 1, times: ["absent"] },
      { figure: "ms", atMost: 5 },
    ],
  });
  expect(figures.targets).toMatchObject([
    { measured: 1.5, against: "quick", met: true },
    { measured: 1.5, against: "quick", met: false },
    { met: null },
    { measured: 3, met: true },
  ]);
  expect(text).toContain("Other programs used 0.4 cores during run 3 of quick.");
  await expect(peer(folder, "quick", { WORKLOADS: "other", N: 1 })()).rejects.toThrow("nothing");
});
