/** The time from asking for a container on a warm image until nothing is left of it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findTools } from "../src/host/container/tools.ts";
import { createExecutorHost } from "../src/host/executor/executor-host.ts";
import type { ProcessExit } from "../src/protocol/process.ts";
import { silentLogger } from "../src/runtime/log.ts";
import { makeRoot } from "../test/host/image.ts";
import { type Benchmark, hardware, median } from "./support/benchmark.ts";

const WARM_UPS = 3;
const ROUNDS = 30;

type Run = (round: number) => Promise<void>;

async function execute(program: string, args: string[], cwd: string): Promise<void> {
  const [code] = await once(spawn(program, args, { cwd, stdio: ["ignore", "ignore", 2] }), "exit");
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${code}`);
}

/** runc's own default configuration, on the machine's network as allot's containers are. */
async function bareRunc(runc: string, bundle: string): Promise<Run> {
  mkdirSync(bundle);
  makeRoot(join(bundle, "rootfs"));
  await execute(runc, ["spec"], bundle);
  const path = join(bundle, "config.json");
  const config = JSON.parse(readFileSync(path, "utf8"));
  Object.assign(config.process, { terminal: false, args: ["true"], rlimits: [] });
  const namespaces: { type: string }[] = config.linux.namespaces;
  config.linux.namespaces = namespaces.filter(({ type }) => type !== "network");
  writeFileSync(path, JSON.stringify(config));
  const state = join(bundle, "state");
  return (round) =>
    execute(runc, ["--root", state, "run", `bench-${process.pid}-${round}`], bundle);
}

function throughExecutor(dir: string): { run: Run; close(): Promise<void> } {
  const rootDir = makeRoot(join(dir, "image"));
  const host = createExecutorHost({ dir: join(dir, "agent"), generation: 1, log: silentLogger });
  let exit: ProcessExit | undefined;
  let gone = (): void => {};
  host.attach((input) => {
    if (input.type === "exited") exit = input.exit;
    else gone();
  });
  const run: Run = async (round) => {
    await new Promise<void>((resolve) => {
      gone = resolve;
      host.perform({
        type: "spawn",
        process: {
          ...{ framework: "bench", task: String(round), slot: "one", user: "root" },
          ...{ command: ["true"], sharedEnv: {}, env: {}, append: false },
          resources: { cpus: 1000 },
          gpus: [],
          image: "busybox",
          prepared: { image: { rootDir, env: {}, workingDir: undefined, command: [] } },
        },
      });
    });
    if (exit?.exitCode !== 0) throw new Error(`a container failed: ${JSON.stringify(exit)}`);
  };
  return { run, close: () => host.close() };
}

async function timeMs(run: Run, round: number): Promise<number> {
  const startMs = performance.now();
  await run(round);
  return performance.now() - startMs;
}

export const run: Benchmark = async () => {
  const { runc } = findTools();
  if (!runc || process.geteuid?.() !== 0) throw new Error("This benchmark needs runc, and root.");
  const dir = mkdtempSync(join(tmpdir(), "allot-bench-"));
  const executor = throughExecutor(dir);
  try {
    const bare = await bareRunc(runc, join(dir, "bundle"));
    const rounds: { ours: number; theirs: number }[] = [];
    for (let round = 0; round < WARM_UPS + ROUNDS; round++) {
      rounds.push({ ours: await timeMs(executor.run, round), theirs: await timeMs(bare, round) });
    }
    const allotMs = median(rounds.slice(WARM_UPS).map(({ ours }) => ours));
    const runcMs = median(rounds.slice(WARM_UPS).map(({ theirs }) => theirs));
    const ratio = allotMs / runcMs;
    const text = [
      `\`true\` in a container, from start to removal; median of ${ROUNDS}, in turns; ${hardware()}`,
      `allot's executor  ${allotMs.toFixed(0)} ms (${ratio.toFixed(2)} times runc's)`,
      `runc run          ${runcMs.toFixed(0)} ms`,
    ].join("\n");
    return { figures: { allotMs, runcMs, ratio, rounds: ROUNDS, hardware: hardware() }, text };
  } finally {
    await executor.close();
    rmSync(dir, { recursive: true, force: true });
  }
};
