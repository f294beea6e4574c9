/** A cluster with Slurm's commands on its PATH. */
import { execFile, spawn } from "node:child_process";
import { userInfo } from "node:os";
import { delimiter, join } from "node:path";
import { allotBin, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

export interface SlurmCluster {
  readonly cluster: TestCluster;
  /** Runs bash text to its end, whatever its exit code. */
  bash(
    text: string,
    env?: Record<string, string>,
  ): Promise<{ code: unknown; stdout: string; stderr: string }>;
  /** The same for text that must succeed. Resolves with its stdout, trimmed. */
  ok(text: string, env?: Record<string, string>): Promise<string>;
}

/** Two agents of 4 CPUs and 4 GiB. `agent-2` is the partition `gpu`, and has the feature `fast`. */
export async function startSlurmCluster(): Promise<SlurmCluster> {
  const cluster = await startTestCluster({ agents: 1, cpus: 4 });
  const bin = join(cluster.root, "bin");
  // Should a real Slurm's command be reached after all, it fails for want of this file.
  Object.assign(cluster.env, {
    PATH: bin + delimiter + cluster.env.PATH,
    SLURM_CONF: join(bin, "none"),
    USER: userInfo().username,
  });
  const second =
    "--name agent-2 --cpus 4 --mem 4G --attribute partition=gpu --attribute features=fast";
  // Not through `cluster.start`, which gives a command two minutes. Closing the cluster ends it.
  const options = { cwd: cluster.cwd, env: cluster.env, stdio: "ignore" } as const;
  spawn(process.execPath, [allotBin(), "agent", "start", ...second.split(" ")], options);
  await cluster.ok(["slurm", "install", bin]);
  await until(async () => (await cluster.json(["status"])).readyAgents === 2, "both agents");
  const bash: SlurmCluster["bash"] = (text, env) =>
    new Promise((resolve) => {
      const own = { cwd: cluster.cwd, env: { ...cluster.env, ...env }, maxBuffer: 2 ** 26 };
      execFile("bash", ["-c", text], own, (error, stdout, stderr) =>
        resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
      ).stdin?.end();
    });
  const ok: SlurmCluster["ok"] = async (text, env) => {
    const { code, stdout, stderr } = await bash(text, env);
    if (code !== 0) throw new Error(`${text}: exit ${code}\n${stdout}\n${stderr}`);
    return stdout.trim();
  };
  return { cluster, bash, ok };
}
