/** The programs that containers need of the machine. */
import { basename, resolve } from "node:path";
import { DEFAULT_PATH, findSystemProgram } from "../launch/command.ts";
import { readText } from "../system/processes.ts";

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

/** Why only root's containers are dumped and restored here, if that is so. */
export function whyOnlyRootIsDumped(env = process.env): string | undefined {
  // CRIU opens a container's files again by name and as root, wherever their links then lead.
  if (env.ALLOT_CRIU_ANY_USER !== "1") return "ALLOT_CRIU_ANY_USER is not set to 1";
  // It must read a process's resource limits, and a confined root may read only its own.
  const mask = /^CapEff:\s*(\w+)$/m.exec(readText("/proc/self/status") ?? "")?.[1] ?? "0";
  const isAble = ((BigInt(`0x${mask}`) >> CAP_SYS_RESOURCE) & 1n) === 1n;
  return isAble ? undefined : "the agent lacks CAP_SYS_RESOURCE";
}
