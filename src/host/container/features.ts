/** Whether this machine runs containers and dumps them. A trial is slow, so its verdict is kept. */

import { mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Stored } from "../../protocol/stored-format.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import { featuresFormat } from "../folder/formats.ts";
import { PRIVATE_FOLDER } from "../folder/layout.ts";
import { findHierarchy } from "../isolation/own-cgroups.ts";
import { orUndefined } from "../system/errors.ts";
import { bootId, readText } from "../system/processes.ts";
import { type Obstacles, withoutContainers } from "./obstacles.ts";
import { findTools, type Tools } from "./tools.ts";

const CACHE = "/run/allot-probe/verdicts.json";
const MAX_VERDICTS = 8;
/** A trial may have failed for a passing reason, such as a full disk. */
const FAILURE_KEPT_MS = 10 * 60_000;

interface DetectOptions {
  readonly tools?: Tools;
  readonly cache?: string;
  /** Try again, whatever is known. */
  readonly afresh?: boolean;
}

export async function detectFeatures(options?: DetectOptions): Promise<("containers" | "dumps")[]> {
  const obstacles = await findObstacles(options);
  return (["containers", "dumps"] as const).filter((feature) => obstacles[feature] === null);
}

export async function findObstacles(options: DetectOptions = {}): Promise<Obstacles> {
  const { tools = findTools(), cache = CACHE, afresh = false } = options;
  if (!tools.runc) return withoutContainers("runc is not installed");
  if (process.geteuid?.() !== 0) return withoutContainers("only root can run them");
  if ("obstacle" in findHierarchy()) return withoutContainers("they need cgroups");
  const identity = identityOf(tools);
  const known = readVerdicts(cache).find((verdict) => verdict.identity === identity);
  if (known && !afresh && (known.until === null || known.until > Date.now()))
    return known.obstacles;
  const { probe } = await import("./probe.ts");
  const obstacles = await probe(tools);
  const hasFailed = (tools.criu ? obstacles.dumps : obstacles.containers) !== null;
  const verdict = { identity, until: hasFailed ? Date.now() + FAILURE_KEPT_MS : null, obstacles };
  const others = readVerdicts(cache).filter((each) => each.identity !== identity);
  const verdicts = [verdict, ...others].slice(0, MAX_VERDICTS);
  orUndefined(() => {
    mkdirSync(dirname(cache), { recursive: true, mode: PRIVATE_FOLDER });
    replaceFileSync(cache, storedText(featuresFormat, { verdicts }), { sync: "nothing" });
  });
  return obstacles;
}

/** The running kernel, this process's privileges, and each program's file. */
function identityOf(tools: Tools): string {
  const privileges = readText("/proc/self/status")?.match(/^(CapEff|Seccomp):.*/gm);
  const programs = Object.values(tools).map((path: string | undefined) => {
    const stats = path === undefined ? undefined : orUndefined(() => statSync(path));
    return [path, stats?.ino, stats?.size, stats?.ctimeMs];
  });
  return JSON.stringify([bootId(), privileges, programs]);
}

function readVerdicts(cache: string): Stored<typeof featuresFormat>["verdicts"] {
  try {
    return parseStored(featuresFormat, readText(cache) ?? "", cache).verdicts;
  } catch (error) {
    if (error instanceof StorageUnreadable) return [];
    throw error;
  }
}
