/** The programs that containers need of the machine. */
import { basename, resolve } from "node:path";
import { DEFAULT_PATH, findSystemProgram } from "../launch/command.ts";
import { readText } from "../processes.ts";

export interface Tools {
  readonly runc: string | undefined;
  readonly unshare: string | undefined;
  /** A statically linked init, which runs in any image. Without one, the task itself is PID 1. */
  readonly init: string | undefined;
  readonly criu: string | undefined;
}

const INITS = ["tini-static", "catatonit", "docker-init"];

export function findTools(env = process.env): Tools {
  const path = env.PATH?.split(":").filter((folder) => folder.startsWith("/")) ?? [];
  const find = (name: string) => findSystemProgram(name, [...path, DEFAULT_PATH].join(":"));
  const criu = env.ALLOT_CRIU && resolve(env.ALLOT_CRIU);
  return {
    runc: find("runc"),
    unshare: find("unshare"),
    init: INITS.map(find).find((found) => found !== undefined),
    criu: criu ? findSystemProgram(basename(criu), resolve(criu, "..")) : find("criu"),
  };
}

const CAP_SYS_RESOURCE = 24n;

/** CRIU must read a process's resource limits, and a confined root may read only its own. */
export function canDumpOtherUsers(): boolean {
  const mask = /^CapEff:\s*(\w+)$/m.exec(readText("/proc/self/status") ?? "")?.[1] ?? "0";
  return ((BigInt(`0x${mask}`) >> CAP_SYS_RESOURCE) & 1n) === 1n;
}
