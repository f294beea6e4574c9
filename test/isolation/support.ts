import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";

export const SECRET = "only root may read this";

export const idOf = (user, flag = "-u") =>
  execFileSync("id", [flag, user], { encoding: "utf8" }).trim();

/** A closed folder of root's. `inner` and its file are open to all, but only through the folder. */
export function makeVault(path: string) {
  const vault = { path, file: `${path}/file`, inner: `${path}/inner` };
  mkdirSync(path, 0o700);
  mkdirSync(vault.inner);
  writeFileSync(vault.file, SECRET, { mode: 0o600 });
  writeFileSync(`${vault.inner}/file`, SECRET);
  chmodSync(vault.inner, 0o777);
  const listing = () =>
    execFileSync("find", [path, "-printf", "%P %U %m %s %T@\n"], { encoding: "utf8" });
  const before = listing();
  return { ...vault, isIntact: () => listing() === before };
}
