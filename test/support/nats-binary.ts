/** Finds a nats-server program, or unpacks Debian's into a cache folder, which needs no root. */

import { execFileSync } from "node:child_process";
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmSync,
} from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { unpackFromTrixie } from "./debian.ts";

const CACHE = fileURLToPath(new URL("../../.cache/nats-server", import.meta.url));
const FIRST_SAFE_TO_REPLICATE = "2.10.27";

const WAYS = ["path", "container", "debian"] as const;
export type Way = (typeof WAYS)[number];

const HOW_TO_GET_ONE =
  "Put nats-server on PATH (`apt install nats-server`, `brew install nats-server`, or a release " +
  `from https://nats.io/download; the cluster tests need ${FIRST_SAFE_TO_REPLICATE} or later).`;

/** ALLOT_TEST_NATS forces one way to get a server. */
export function allowedWays(): readonly Way[] {
  const forced = process.env.ALLOT_TEST_NATS;
  if (!forced) return WAYS;
  const ways = WAYS.filter((way) => way === forced);
  if (ways.length === 0) throw new Error(`ALLOT_TEST_NATS must be one of ${WAYS.join(", ")}`);
  return ways;
}

function canReplicate(binary: string): boolean {
  const version =
    /\d+\.\d+\.\d+/.exec(execFileSync(binary, ["--version"], { encoding: "utf8" }))?.[0] ?? "0";
  return version.localeCompare(FIRST_SAFE_TO_REPLICATE, "en", { numeric: true }) >= 0;
}

export function binaryOnPath(replicated = false): string | undefined {
  const dirs = [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), "/usr/sbin"];
  return dirs
    .map((dir) => join(dir, "nats-server"))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return !replicated || canReplicate(path);
      } catch {
        return false;
      }
    });
}

/** Debian 13's server, which also runs on Debian 12. */
export function binaryFromDebian(): string {
  const binary = join(CACHE, "trixie", "nats-server");
  if (existsSync(binary)) return binary;
  mkdirSync(join(CACHE, "trixie"), { recursive: true });
  const work = mkdtempSync(join(CACHE, "apt-"));
  try {
    const root = unpackFromTrixie(["nats-server"], work);
    // Renamed into place, so that test files running side by side never see half of it.
    renameSync(join(root, "usr/sbin/nats-server"), binary);
    return binary;
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** For tests that run `allot up`: the file is named nats-server, so its folder can go on PATH. */
export function natsServerBinary({ replicated = false } = {}): string {
  const ways = allowedWays();
  const found = ways.join() === "debian" ? undefined : binaryOnPath(replicated);
  if (found) return found;
  try {
    if (ways.join() === "path") throw new Error("ALLOT_TEST_NATS=path allows no other way");
    return binaryFromDebian();
  } catch (cause) {
    const problem = "No suitable nats-server is on PATH, and Debian's could not be unpacked.";
    throw new Error(`${problem} ${HOW_TO_GET_ONE}`, { cause });
  }
}
