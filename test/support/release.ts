/** The last release, built from git history, for tests that upgrade from it or run beside it. */
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "./cluster.ts";
import { describeUnless } from "./wait.ts";

export const RELEASE = "96077a5";

/** Within the checkout, so that the build and the bundle find its packages. */
const FOLDER = join(ROOT, ".cache", `release-${RELEASE}`);

/** The release's `allot.js`, for `TestCluster.bin`. It is built once, and then kept. */
export function releaseBin(): string {
  if (!existsSync(FOLDER)) build();
  return join(FOLDER, "dist/allot.js");
}

function build(): void {
  mkdirSync(dirname(FOLDER), { recursive: true });
  const work = mkdtempSync(`${FOLDER}-`);
  try {
    const source = ["package.json", "tsconfig.json", "scripts", "src", "web"];
    execFileSync("git", ["archive", "-o", join(work, "source.tar"), RELEASE, ...source], {
      cwd: ROOT,
    });
    execFileSync("tar", ["-xf", "source.tar"], { cwd: work });
    const built = join(work, "built");
    execFileSync(process.execPath, ["scripts/build.mjs", "built/dist", "--no-types"], {
      cwd: work,
    });
    renameSync(join(work, "package.json"), join(built, "package.json"));
    renameSync(built, FOLDER);
  } catch (error) {
    // Another test file was quicker.
    if (!existsSync(FOLDER)) throw error;
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** Skipped with the reason in a tarball or a shallow clone. In CI, that is a failure. */
export function describeWithRelease(name: string, body: () => void): void {
  const found = spawnSync("git", ["cat-file", "-e", `${RELEASE}^{commit}`], { cwd: ROOT });
  describeUnless(found.status !== 0 && `needs commit ${RELEASE} in git history`, name, body);
}
