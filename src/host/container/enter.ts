/** Starts one more process in a running container, through `runc exec`, which stays its parent. */
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { ProcessExit, ProcessSpec } from "../../protocol/process.ts";
import type { Ending } from "../launch/launcher.ts";
import { outputFailure, outputsOf } from "../launch/outputs.ts";
import { closeAll } from "../launch/prepare.ts";
import { exitOf, type Start } from "../launch/start.ts";
import { readText } from "../system/processes.ts";
import type { Bundle } from "./bundle.ts";
import { type Plan, processOf } from "./config.ts";
import { programOf } from "./program.ts";
import { checkedAsUser, imageOf } from "./start.ts";

export interface Entered {
  /** Its pid, by the machine's numbers, once its own program has started. */
  leader(): number | undefined;
}

export function enterContainer(
  spec: ProcessSpec,
  start: Start,
  { plan, bundle, runc }: { plan: Plan; bundle: Bundle; runc: string },
): Entered {
  const name = `step-${randomUUID()}`;
  const [processFile, pidFile] = [
    join(bundle.dir, `${name}.json`),
    join(bundle.dir, `${name}.pid`),
  ];
  const program = programOf(spec, imageOf(spec), undefined, start);
  const argv = checkedAsUser(program, spec, plan.mounts, start);
  bundle.writeUnlisted(
    `${name}.json`,
    JSON.stringify(processOf({ ...plan, spec, program: { ...program, argv } })),
  );
  let leader: number | undefined;
  const readPid = (): number | undefined => Number(readText(pidFile)) || undefined;
  const opened: number[] = [];
  try {
    const { stdio, files } = outputsOf(spec, start.workspace.sandbox, start, opened);
    const plain = {
      ...{ program: runc, argv: [], env: bundle.environment(undefined), cwd: bundle.dir, stdio },
      files: files && { ...files, opener: start.user.other },
    };
    const launch = start.channel?.connect(plain) ?? plain;
    const words = [
      ...[runc, "--root", bundle.state, "exec", "--process", processFile, "--pid-file", pidFile],
      ...("socket" in launch && launch.socket !== undefined ? ["--preserve-fds", "1"] : []),
      bundle.name,
    ];
    const ended = (ending: Ending): void => {
      leader ??= readPid();
      bundle.removeUnlisted(`${name}.json`);
      rmSync(pidFile, { force: true });
      start.exited(outputFailure(launch, ending) ?? explain(ending, leader !== undefined));
    };
    start.enclosure.admit(spec.resources, (entrance) => {
      const pid = start.launcher({ ...launch, argv: words, entrance }, ended);
      if (pid !== undefined) start.started(pid);
      return pid;
    });
  } finally {
    closeAll(opened);
  }
  return {
    leader() {
      const pid = leader ?? readPid();
      if (pid !== undefined && !readText(`/proc/${pid}/comm`)?.startsWith("runc:")) leader = pid;
      return leader;
    },
  };
}

/** runc exits as the process did, and has said on stderr why it could not start one. */
function explain(ending: Ending, hasStarted: boolean): ProcessExit {
  if (ending.type !== "error" && (hasStarted || ending.type !== "exit")) return exitOf(ending);
  return { reason: "spawn-failed", message: "cannot enter the task's container" };
}
