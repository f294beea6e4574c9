/** Finds a nats-server program, or unpacks Debian's into a cache folder, which needs no root. */
import { execFileSync } from "node:child_process";
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const CACHE = fileURLToPath(new URL("../../.cache/nats-server", import.meta.url));
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const FIRST_SAFE_TO_REPLICATE = "2.10.27";
const APT_TIMEOUT_MS = 150_000;

const WAYS = ["path", "container", "debian"] as const;
export type Way = (typeof WAYS)[number];

export const HOW_TO_GET_ONE =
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

function run(program: string, args: string[], cwd?: string): string {
  return execFileSync(program, args, {
    cwd,
    encoding: "utf8",
    stdio: "pipe",
    timeout: APT_TIMEOUT_MS,
  });
}

function canReplicate(binary: string): boolean {
  const version = /\d+\.\d+\.\d+/.exec(run(binary, ["--version"]))?.[0] ?? "0";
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
    mkdirSync(join(work, "lists/partial"), { recursive: true });
    mkdirSync(join(work, "none"));
    const source = `deb [signed-by=${KEYRING}] ${debianMirror()} trixie main\n`;
    writeFileSync(join(work, "sources.list"), source);
    const own = [
      `Dir::Etc::sourcelist=${work}/sources.list`,
      `Dir::Etc::sourceparts=${work}/none`,
      `Dir::State::lists=${work}/lists`,
      `Dir::Cache=${work}`,
      "Acquire::Languages=none",
      "Acquire::Retries=3",
    ].flatMap((option) => ["-o", option]);
    run("apt-get", [...own, "update"], work);
    run("apt-get", [...own, "download", "nats-server"], work);
    const archive = readdirSync(work).find((name) => name.endsWith(".deb")) ?? "";
    run("dpkg", ["-x", archive, "root"], work);
    // Renamed into place, so that test files running side by side never see half of it.
    renameSync(join(work, "root/usr/sbin/nats-server"), binary);
    return binary;
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

function debianMirror(): string {
  const format = "$(REPO_URI) $(RELEASE) $(COMPONENT)";
  const targets = run("apt-get", ["indextargets", "--no-release-info", "--format", format]);
  const mirror = /^(\S+) (?:bullseye|bookworm|trixie|forky|sid|stable|testing) main$/m.exec(
    targets,
  );
  if (!mirror?.[1]) throw new Error("this machine's apt sources name no Debian mirror");
  return mirror[1];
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
