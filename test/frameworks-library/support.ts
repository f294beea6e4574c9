import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { allotBin, ROOT, type TestCluster } from "../support/cluster.ts";

export const fixture = (name: string) => new URL(`./fixtures/${name}.mjs`, import.meta.url);

/** Lets programs in the cluster's working folder import the built package by its name. */
export function installPackage({ cwd }: TestCluster): void {
  const folder = join(cwd, "node_modules/allot");
  mkdirSync(folder, { recursive: true });
  copyFileSync(join(ROOT, "package.json"), join(folder, "package.json"));
  symlinkSync(dirname(allotBin()), join(folder, "dist"));
}

/** Resolves only if the program exits by itself, with 0. */
export function node({ cwd, env }: TestCluster, ...args: string[]) {
  return promisify(execFile)(process.execPath, args, { cwd, env, timeout: 100_000 });
}
