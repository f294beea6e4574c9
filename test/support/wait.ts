import { randomInt } from "node:crypto";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, onTestFinished, test } from "vitest";

type Falsy = false | 0 | "" | null | undefined;

/** Polls until the condition gives something truthy, and returns that. A throw counts as "not yet". */
export async function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  what: string,
  timeoutMs = 60_000,
): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs;
  for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, 50)) {
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadlineMs) throw new Error(`timed out waiting for ${what}`, { cause });
    await sleep(pauseMs);
  }
}

/** A folder that is removed when the test ends or, if made outside a test, when its process does. */
export function tempDir(): string {
  const dir = mkdtempSync(join(tmpdir(), "allot-test-"));
  const remove = () => rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  try {
    onTestFinished(remove);
  } catch {
    process.once("exit", remove);
  }
  return dir;
}

/** A fresh seed, or ALLOT_SEED. It is printed, so that a failure can be repeated. */
export function seed(): number {
  const given = process.env.ALLOT_SEED;
  const value = given ? Number(given) : randomInt(2 ** 31);
  if (!Number.isSafeInteger(value)) throw new Error(`ALLOT_SEED is not an integer: ${given}`);
  console.log(`ALLOT_SEED=${value}`);
  return value;
}

/** Elsewhere such tests are skipped with the reason. In CI, that is a failure. */
export function describeUnless(lack: string | false, name: string, body: () => void): void {
  if (!lack) {
    describe(name, body);
  } else if (process.env.CI) {
    test(name, () => {
      throw new Error(`CI must skip nothing, but this ${lack}`);
    });
  } else {
    describe.skip(`${name} (${lack})`, body);
  }
}

export function describeAsRoot(name: string, reason: string, body: () => void): void {
  describeUnless(process.getuid?.() !== 0 && `needs root: ${reason}`, name, body);
}

/** For tests that need programs which a machine with only Node lacks. "root" among them means root. */
export function describeWith(name: string, needs: readonly string[], body: () => void): void {
  const dirs = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/sbin"];
  const has = (need: string) =>
    need === "root" ? process.getuid?.() === 0 : dirs.some((dir) => existsSync(join(dir, need)));
  const missing = needs.filter((need) => !has(need));
  describeUnless(missing.length > 0 && `needs ${missing.join(", ")}`, name, body);
}
