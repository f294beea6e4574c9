/** The commands that people call in loops, as whole processes, beside a Node that does nothing. */
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { type Benchmark, hardware, median } from "./support/benchmark.ts";
import { allotBin, withCluster } from "./support/cluster.ts";

/** Jobs before the first sample, as in `latency`. So `job list` has its full 100 rows. */
const EARLIER_JOBS = 200;
const QUEUED_JOBS = 20;
const WARM_UPS = 5;
const SAMPLES = 50;
const MAX_RATIO = 2.2;
const BARE = "node -e 0";

export const run: Benchmark = ({ samples = SAMPLES }) =>
  withCluster(["--cpus", "2"], async (api, { token }, { dir, allot }) => {
    const bin = join(dirname(dir), "bin");
    allot("slurm", "install", bin);
    // A bare environment, as NODE_EXTRA_CA_CERTS alone makes Node start three times as slowly.
    const env = { PATH: process.env.PATH, ALLOT_DIR: dir, ALLOT_TOKEN: token };
    const commands: [name: string, args: string[], output: RegExp][] = [
      [BARE, ["-e", "0"], /^$/],
      ["allot submit", [allotBin(), "submit", "--", "true"], /^\d+\n$/],
      ["allot job list", [allotBin(), "job", "list"], /^(.+\n){101}$/],
      ["sbatch", [join(bin, "sbatch"), "-o", "/dev/null", "--wrap", "true"], /^Submitted/],
      ["squeue", [join(bin, "squeue")], / PD /],
    ];
    const settle = async (): Promise<void> => {
      const { state } = await api.showJob("last", { waitMs: 10_000 });
      if (state !== "succeeded") throw new Error(`A job is ${state}.`);
    };
    for (let job = 0; job < QUEUED_JOBS; job++) await api.submit({ command: ["true"], hold: true });
    for (let job = 0; job < EARLIER_JOBS; job++) {
      await api.submit({ command: ["true"] });
      await settle();
    }
    const times = new Map(commands.map(([name]) => [name, [] as number[]]));
    for (let round = -WARM_UPS; round < samples; round++) {
      for (const [name, args, output] of commands) {
        const startMs = performance.now();
        const printed = execFileSync(process.execPath, args, { env, cwd: "/", stdio: "pipe" });
        if (round >= 0) times.get(name)?.push(performance.now() - startMs);
        if (!output.test(String(printed))) throw new Error(`${name} printed: ${printed}`);
        await settle();
      }
    }
    const bareMs = median(times.get(BARE) ?? []);
    const rows = [...times].map(([name, all]) => {
      const ms = median(all);
      return { name, ms, ratio: ms / bareMs };
    });
    const text = [
      `From a command's start to its exit; median of ${samples}, in turns; ${hardware()}`,
      ...rows.map(
        ({ name, ms, ratio }) => `${name.padEnd(16)}${ms.toFixed(1)} ms  ${ratio.toFixed(2)}`,
      ),
      `Each may take ${MAX_RATIO} times as long as the first.`,
    ].join("\n");
    const failed = rows.some(({ ratio }) => ratio > MAX_RATIO);
    return { figures: { commands: rows, samples, hardware: hardware() }, text, failed };
  });
