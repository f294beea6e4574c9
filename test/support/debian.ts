/** Unpacks packages of Debian 13 without installing them, which needs no root. */
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const APT_TIMEOUT_MS = 150_000;

function run(program: string, args: string[], cwd?: string): string {
  const options = { cwd, encoding: "utf8", stdio: "pipe", timeout: APT_TIMEOUT_MS } as const;
  return execFileSync(program, args, options);
}

/** `work` is an empty folder. Returns the folder within it that holds the packages' files. */
export function unpackFromTrixie(packages: readonly string[], work: string): string {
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
  run("apt-get", [...own, "download", ...packages.map((name) => `${name}/trixie`)], work);
  for (const archive of readdirSync(work).filter((name) => name.endsWith(".deb"))) {
    run("dpkg", ["-x", archive, "root"], work);
  }
  return join(work, "root");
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
