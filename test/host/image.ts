import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { findSystemProgram } from "../../src/host/launch/command.ts";

export const CONTAINER_NEEDS = ["root", "runc", "busybox", "tini-static"];

/** Fills a folder with a root file system: this machine's busybox, behind absolute links. */
export function makeRoot(root: string): string {
  const busybox = findSystemProgram("busybox");
  if (!busybox) throw new Error("this needs busybox: apt install busybox-static");
  const put = (from: string, to: string): void => {
    mkdirSync(dirname(root + to), { recursive: true });
    copyFileSync(from, root + to);
  };
  put(busybox, "/opt/box/busybox");
  const needs = execFileSync("sh", ["-c", 'ldd "$0" 2>&1 || true', busybox], { encoding: "utf8" });
  for (const library of needs.match(/\/\S+/g) ?? []) put(library, library);
  for (const folder of ["/bin", "/srv"]) mkdirSync(root + folder);
  const names = execFileSync(busybox, ["--list"], { encoding: "utf8" }).trim().split("\n");
  for (const name of names) symlinkSync("/opt/box/busybox", `${root}/bin/${name}`);
  writeFileSync(`${root}/srv/greeting`, "hello from the image\n");
  chmodSync(root, 0o755);
  return root;
}
