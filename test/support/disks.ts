/** File systems of a test's own, which are small, or hang. Each needs root. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "./wait.ts";

/** So that a test that blocks on one of them still ends. */
const MAX_HANG_SECONDS = "50";

function unmountLater(dir: string): string {
  onTestFinished(() => void execFileSync("umount", ["--lazy", "--no-canonicalize", dir]));
  return dir;
}

export function smallDisk(mib: number): string {
  const dir = tempDir();
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${mib}m,mode=755`, "tmpfs", dir]);
  return unmountLater(dir);
}

/** To the last byte. */
export function fill(disk: string): void {
  const block = Buffer.alloc(4 << 20);
  expect(() => {
    for (;;) appendFileSync(`${disk}/filler`, block);
  }).toThrow(/ENOSPC/);
}

async function holder(script: string, dir: string): Promise<() => Promise<unknown>> {
  const child = spawn("sh", ["-c", script, "sh", dir, MAX_HANG_SECONDS], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(child, "exit");
  await Promise.race([once(child.stdout, "data"), ended.then(() => Promise.reject(script))]);
  return () => {
    child.stdin.end();
    return ended;
  };
}

/** FUSE with a daemon that never answers, so that even a look at it blocks. */
export async function silentDisk(): Promise<string> {
  const dir = tempDir();
  const options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other";
  const mount = `exec 3<>/dev/fuse && mount -n -i -c -t fuse -o ${options} silent "$1"`;
  const end = await holder(`${mount} && echo && exec timeout "$2" cat`, dir);
  unmountLater(dir);
  onTestFinished(async () => void (await end()));
  return dir;
}

/** While it is frozen, whoever writes to it cannot even be killed. */
export function freezableDisk() {
  const home = tempDir();
  const [image, dir] = [`${home}/image`, `${home}/disk`];
  writeFileSync(image, "");
  truncateSync(image, 8 << 20);
  execFileSync("mkfs.ext4", ["-q", image]);
  mkdirSync(dir);
  execFileSync("mount", ["-o", "loop", image, dir]);
  unmountLater(dir);
  const freeze = () =>
    holder('fsfreeze -f "$1" && echo && timeout "$2" cat; fsfreeze -u "$1"', dir);
  return { dir, freeze };
}
