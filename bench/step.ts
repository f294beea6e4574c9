/** `allot exec JOB -- true` beside `allot run -- true`, as typed, on one idle cluster over NATS. */
import { execFileSync } from "node:child_process";
import { type Benchmark, hardware, median } from "./support/benchmark.ts";
import { allotBin, withCluster } from "./support/cluster.ts";

const WARM_UPS = 5;
const SAMPLES = 50;
const MAX_RATIO = 2;

export const run: Benchmark = ({ samples = SAMPLES }) =>
  withCluster(["--cpus", "2"], async (api, { token }, { dir }) => {
    const env = { PATH: process.env.PATH, ALLOT_DIR: dir, ALLOT_TOKEN: token };
    const timeMs = (...args: string[]): number => {
      const startMs = performance.now();
      execFileSync(process.execPath, [allotBin(), ...args], { env, cwd: "/", input: "" });
      return performance.now() - startMs;
    };
    const { id } = await api.submit({ command: ["sleep", "86400"] });
    const rounds = Array.from({ length: WARM_UPS + samples }, () => ({
      step: timeMs("exec", id, "--", "true"),
      job: timeMs("run", "--", "true"),
    })).slice(WARM_UPS);
    const execMs = median(rounds.map(({ step }) => step));
    const runMs = median(rounds.map(({ job }) => job));
    const ratio = execMs / runMs;
    const text = [
      `\`true\`, from the command's start to its exit; median of ${samples}, in turns; ${hardware()}`,
      `allot exec  ${execMs.toFixed(0)} ms (${ratio.toFixed(2)} times run's; at most ${MAX_RATIO})`,
      `allot run   ${runMs.toFixed(0)} ms`,
    ].join("\n");
    const figures = { execMs, runMs, ratio, samples, hardware: hardware() };
    return { figures, text, failed: ratio > MAX_RATIO };
  });
