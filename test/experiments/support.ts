import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { onTestFinished } from "vitest";
import type { TraceJob } from "../../src/simulator/replay/trace.ts";

export function folderForTest(): string {
  const folder = mkdtempSync(join(tmpdir(), "allot-experiment-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function saveSwf(folder: string, jobs: readonly TraceJob[], procs: number): void {
  const users = [...new Set(jobs.map((job) => job.user))];
  const rows = jobs.map(({ submitMs, runMs, size, estimateMs, user }) => {
    const times = `${submitMs / 1000} 0 ${runMs / 1000} ${size} 0 0 0 ${estimateMs / 1000}`;
    return `1 ${times} 0 1 ${users.indexOf(user)}${" 0".repeat(6)}`;
  });
  writeFileSync(join(folder, "made-up.swf"), [`; MaxProcs: ${procs}`, ...rows].join("\n"));
}

/** Two tenants that are busy at different times of day, a pod too large, and one that never ran. */
export function saveOpenb(folder: string): void {
  const nodes = ["sn,cpu_milli,memory_mib,gpu,model", "a,8000,8192,2,T4", "b,8000,8192,2,T4"];
  const pod = (qos: string, at: number) => `1500,512,1,1000,${qos},${at},${at + 99_999},${at}`;
  const pods = [
    "cpu_milli,memory_mib,num_gpu,gpu_milli,qos,creation_time,deletion_time,scheduled_time",
    ...Array(4).fill(pod("LS", 0)),
    ...Array(4).fill(pod("BE", 3.5 * 86_400)),
    "9000,512,0,0,LS,0,10,0",
    "1000,512,1,1000,BE,0,10,",
  ];
  writeFileSync(join(folder, "openb_node_list_all_node.csv.gz"), gzipSync(nodes.join("\n")));
  writeFileSync(join(folder, "openb_pod_list_default.csv"), pods.join("\r\n"));
}
